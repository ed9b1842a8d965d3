"""What `muster init` writes: the first run, the stubs, and the transports."""

import json
import re
import subprocess
import sys

import pytest

from muster.core import spec
from muster_conformance import profiles
from muster_conformance.adapters.protocol import operations_of
from muster_conformance.scenes.conversation import signature

EVERY_PROFILE = "--profile=engine", "--profile=dispatcher", "--profile=supervisor"
NODE = pytest.param("node", marks=pytest.mark.needs("node"))
COMMANDS = {"node": ["node", "adapter.mjs"], "python": [sys.executable, "adapter.py"]}


@pytest.mark.parametrize(
    "language", [NODE, "python", pytest.param("go", marks=[pytest.mark.needs("go"), pytest.mark.ports])]
)
def test_the_first_run_names_each_stub_and_the_list_makes_it_green(muster, shell, tmp_path, language):
    commands = muster("init", language, "my 端口").stdout.partition("\n\n")[2]
    first = shell(commands)
    advice = re.findall(r"^ ?\d+\. (\w+) +(\S+) is not written yet", first.stdout, re.M)
    assert first.returncode == 1
    assert advice == [("adapter", each.name) for each in operations_of("registry") if each.name != "registry.age"]
    assert len(re.findall(r"^ ?\d+\. ", first.stdout, re.M)) == len(advice)

    [listed] = re.findall("^muster check --known-failures.*", (tmp_path / "my 端口/README.md").read_text(), re.M)
    green = shell(f"cd 'my 端口'\n{listed}")
    assert green.returncode == 0, green.stdout + green.stderr
    assert re.search(r"my port: \d+ passed, \d+ xfailed", green.stdout)
    assert "is not empty" in muster("init", language, "my 端口").stderr


def test_a_profile_that_a_starter_lacks_is_refused(muster, tmp_path):
    refused = muster("init", "rust", "port", "--profile=engine")
    assert (refused.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "only registry, lock, frames" in refused.stderr


def test_profiles_build_on_those_that_the_spec_says(root):
    rows = re.findall(
        r"^\| \[(\w+)\]\(\w+\.md\) \| `[A-Z]{3}` \|.*\|(.*)\|$", (root / "spec/README.md").read_text(), re.M
    )
    assert {name: profiles.with_foundations([name]) for name in profiles.NAMES} == {
        name: [*re.findall(r"\w+", foundations), name] for name, foundations in rows
    }


# An engine whose driver takes many turns of the event loop and a file operation before it makes its callback.
ENGINES = {
    "node": """
        import { readFile } from "node:fs/promises";
        import { Refusal } from "./protocol/transport.mjs";
        console.log("stray");
        let callbacks, seen = [];
        export const reset = () => void (seen = []);
        export const engine_open = (_, suite) => void (callbacks = suite);
        export const engine_recv = () => new Promise(() => {});
        export const engine_pending = () => ({ count: 1n });
        export const engine_recover = () => ({ audited: seen });
        export function engine_purge() { process.stdout.write("stray"); throw new Refusal("ignored"); }
        export function engine_attach() {
          (async (suite) => {
            for (let i = 0; i < 20; i++) await readFile("adapter.mjs");
            for (;;) seen.push(await suite.turn({ session: "s", text: "t" }).then((x) => x.reply, (e) => e.message));
          })(callbacks);
        }
    """,
    "python": """
        import asyncio, os
        from protocol.transport import CallFailed, Refusal
        print("stray")
        seen, kept = [], {}
        def reset(): seen.clear()
        def engine_open(suite): kept["suite"] = suite
        async def engine_recv(): await asyncio.Event().wait()
        def engine_pending(): return {"count": object()}
        def engine_recover(): return {"audited": seen}
        def engine_purge(): os.system("echo stray; cat"); raise Refusal("ignored")
        def engine_attach(): kept["driver"] = asyncio.create_task(drive(kept["suite"]))
        async def drive(suite):
            for _ in range(500): await asyncio.sleep(0)
            while True:
                try: seen.append((await suite.turn(session="s", text="t"))["reply"])
                except CallFailed as error: seen.append(str(error))
    """,
}


@pytest.mark.parametrize("language", [NODE, "python"])
def test_every_stub_is_unwritten_and_the_transport_keeps_state(muster, tmp_path, language):
    muster("init", language, ".", *EVERY_PROFILE)
    requests = [each for name in profiles.NAMES for each in operations_of(name) if not each.is_callback]
    lines = [
        json.dumps({"id": number, "op": each.name, "args": _any_arguments(each)})
        for number, each in enumerate(requests)
    ]
    answered = subprocess.run(COMMANDS[language], cwd=tmp_path, input="\n".join(lines), capture_output=True, text=True)
    errors = {requests[reply["id"]].name: reply.get("error") for reply in map(json.loads, answered.stdout.splitlines())}
    suffix = COMMANDS[language][1].removeprefix("adapter")
    assert errors == {
        name: f"not written yet: fill in {name.replace('.', '_')} in {name.partition('.')[0]}{suffix}"
        for name, *_ in requests
    } | {"registry.age": None}
    assert "See REG-21 to REG-24" in (tmp_path / f"registry{suffix}").read_text()

    (tmp_path / f"engine{suffix}").write_text(re.sub("(?m)^ {8}", "", ENGINES[language]))
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(COMMANDS[language], cwd=tmp_path, text=True, bufsize=1, **pipes) as adapter:

        def exchange(*messages, replies=1):
            adapter.stdin.write("".join(json.dumps(message) + "\n" for message in messages))
            return [json.loads(adapter.stdout.readline()) for _ in range(replies)]

        def request(op):
            return {"id": 1, "op": op, "args": {"unknown": 1}}

        def turn(number):
            return {"call": number, "op": "engine.turn", "args": {"session": "s", "text": "t"}}

        done = {"id": 1, "result": {}}
        greeting = exchange(request("hello"))[0]["result"]
        assert (greeting["profiles"], greeting["spec"]) == (list(profiles.NAMES), spec.version())
        assert exchange(request("engine.recv") | {"id": 2}, request("engine.open")) == [done]
        assert exchange(request("engine.purge"))[0]["refused"] == "ignored"
        assert "error" in exchange(request("engine.pending"))[0]
        assert exchange(request("engine.attach"), request("settle"), replies=3) == [done, turn(1), done]
        assert exchange({"call": 1, "result": {"reply": "yes"}}) == [turn(2)]
        assert exchange({"call": 2, "error": "no"}) == [turn(3)]
        assert exchange(request("engine.recover"))[0]["result"] == {"audited": ["yes", "no"]}
        assert exchange(request("reset")) == [done]
        assert exchange({"call": 3, "result": {"reply": "late"}}, request("settle")) == [done]
        assert exchange(request("engine.recover"))[0]["result"] == {"audited": []}
        rest, printed = adapter.communicate()
    assert (adapter.returncode, rest, printed.count("stray")) == (0, "", 2)


def _any_arguments(declared):
    defaults, required = signature(declared)
    return dict.fromkeys(required, "") | defaults | {"now": 0}


# Modules that hand each request to a port that conforms, so that only the starter's transport is new.
BRIDGES = {
    "node": """
        import * as port from "{root}/conformance/ports/node/{profile}/adapter.mjs";
        import {{ Refusal }} from "./protocol/transport.mjs";
        export const {{ capabilities, extensions, busy, reset }} = port;
        const relay = (op) => async (args, suite) => {{
          try {{
            return await port.handlers[op](args, {{ call: (name, given) => suite[name.split(".")[1]](given) }});
          }} catch (error) {{
            throw error.name === "Refusal" ? new Refusal(error.code) : error;
          }}
        }};
        {exports}
    """,
    "python": """
        import msgspec
        from muster_conformance.adapters import protocol
        from muster_tools.adapter import {profile}, server
        from muster_tools.adapter.declared import DECLARED
        from protocol import transport
        CAPABILITIES, EXTENSIONS = DECLARED["{profile}"]["capabilities"], DECLARED["{profile}"]["extensions"]

        async def busy():
            await server._HANDLERS[protocol.Settle](None)

        async def reset():
            await server._HANDLERS[protocol.Reset](None)

        async def relay(op, suite, args):
            async def call(given, returns):
                method = getattr(suite, protocol.operation_for(type(given)).name.partition(".")[2])
                try:
                    return msgspec.convert(await method(**msgspec.to_builtins(given)) or {{}}, returns)
                except transport.CallFailed as error:
                    raise server.CallFailed(str(error)) from None

            server.suite.call, kind = call, protocol.operation(op).args
            try:
                result = await transport._awaited(server._HANDLERS[kind](msgspec.convert(args, kind)))
                return msgspec.to_builtins(result, builtin_types=[bytes])
            except server.Refusal as refusal:
                raise transport.Refusal(refusal.code) from None
        {exports}
    """,
}


def _export(language, declared):
    function, names = declared.name.replace(".", "_"), ", ".join(declared.args.__struct_fields__)
    if language == "node":
        return f'export const {function} = relay("{declared.name}");\n'
    arguments = ", ".join(f"{name}={name}" for name in declared.args.__struct_fields__)
    return f"def {function}(suite, {names}): return relay({declared.name!r}, suite, dict({arguments}))\n"


@pytest.mark.ports
@pytest.mark.parametrize("language", [NODE, "python"])
def test_a_port_that_conforms_still_does_behind_the_transport(muster, root, tmp_path, language):
    muster("init", language, ".", *EVERY_PROFILE)
    if language == "python":
        typed = subprocess.run([sys.executable, "-m", "mypy", "--strict", "."], cwd=tmp_path, capture_output=True)
        assert typed.returncode == 0, typed.stdout
    # The Node port decodes base64 itself, so the bytes of frames are tried in Python.
    for profile in "registry", "lock", "engine", "dispatcher", "supervisor", *["frames"] * (language == "python"):
        exports = "".join(_export(language, each) for each in operations_of(profile) if not each.is_callback)
        bridge = re.sub("(?m)^ {8}", "", BRIDGES[language]).format(root=root, profile=profile, exports=exports)
        (tmp_path / COMMANDS[language][1].replace("adapter", profile)).write_text(bridge)
    chosen = ["engine", "dispatcher", *["frames"] * (language == "python")]
    checked = muster(
        "check", "--strict", "--shard=1/5", *(f"--profile={name}" for name in chosen), "--", *COMMANDS[language]
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.needs("node")
def test_the_page_on_wrapping_works_as_it_is_written(root, shell):
    """A block of JavaScript begins with its file's name. A second block for one file adds to it."""
    script, written = "top=$PWD\n", set()
    for language, block in re.findall(r"^```(js|sh)\n(.*?)^```", (root / "docs/wrapping.md").read_text(), re.M | re.S):
        if language == "js":
            name = block.split()[1]
            block = f"cat {'>>' if name in written else '>'} \"$top/{name}\" <<'END'\n{block}END\n"
            written.add(name)
        script += block
    finished = shell(script)
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stdout
    assert "`settle`" in finished.stdout
    assert re.search(r"^crew: \d+ passed in .*^crew: .*xfailed", finished.stdout, re.M | re.S)
