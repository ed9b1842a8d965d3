"""`muster mcp`, with the protocol's official client, and with one that misbehaves."""

import asyncio
import json
import signal
import subprocess
import sys

import psutil
import pytest

from muster import parse_table
from muster.core.server import tools

HANG = "echo started; sleep 300"
MCP = [sys.executable, "-m", "muster_tools", "mcp"]

# A worker that is a host itself. The client starts `muster mcp` with hardly any of its environment.
DELEGATING_AGENT = """
import asyncio, sys
from mcp import Client, StdioServerParameters

async def main():
    async with Client(StdioServerParameters(command="muster", args=["mcp", *sys.argv[1:]])) as client:
        for wid in "Left", "Right":
            await client.call_tool("spawn_worker", {"wid": wid, "brief": "echo $MUSTER_WID of $MUSTER_PARENT"})
        mine = (await client.call_tool("list_workers")).structured_content["workers"]
        waited = await client.call_tool("wait_for_workers", {"wids": [each["wid"] for each in mine]})
        print(*(each["reply"] for each in waited.structured_content["workers"]), sep="", end="")

asyncio.run(main())
"""


def with_client(tmp_path, arguments, scenario, **options):
    from mcp import Client, StdioServerParameters

    async def run():
        server = StdioServerParameters(
            command=MCP[0], args=[*MCP[1:], *map(str, arguments)], cwd=tmp_path, env={"HOME": str(tmp_path / "home")}
        )
        async with Client(server, **options) as client:

            async def call(tool, on_progress=None, **given):
                result = await client.call_tool(tool, given, progress_callback=on_progress)
                assert json.loads(result.content[0].text) == result.structured_content
                assert result.is_error is not result.structured_content["ok"]
                return result.structured_content

            await scenario(client, call)

    asyncio.run(run())


def test_the_official_client_spawns_three_workers_and_gets_their_answers(tmp_path, examples):
    [settings] = examples("docs/agents.md", "json")
    arguments = json.loads(settings)["mcpServers"]["muster"]["args"]
    arguments = [*arguments[1 : arguments.index("--base")], "--base", "~/run", "--max-workers=2", "--", "sh"]

    async def scenario(client, call):
        assert [tool.name for tool in (await client.list_tools()).tools] == list(tools.TOOLS)
        for wid, brief in {"Short": "echo one", "Long": "seq 100000", "Bad": "echo no >&2; exit 3"}.items():
            assert (await call("spawn_worker", wid=wid, brief=brief, workspace="~"))["ok"]
        short, long, bad = (await call("wait_for_workers", wids=["Short", "Long", "Bad"]))["workers"]
        assert (short["reply"], bad["reason"]) == ("one\n", "the command exited with status 3: no")
        assert len(long["reply"]) < 8500
        assert long["reply"].endswith("\n100000\n")
        assert f"the whole text is in {long['report']}" in long["reply"]
        assert "\n50000\n" in (tmp_path / long["report"]).read_text()
        assert long["report"].startswith(f"{tmp_path}/home/run/results/")
        assert "such as" in (await call("wait_for_workers", wids="Short"))["error"]
        assert "Use 'Short_cut'" in (await call("spawn_worker", wid="Short-cut", brief="true"))["error"]

    with_client(tmp_path, arguments, scenario)


@pytest.mark.ports
def test_a_wait_reports_progress_and_its_end_leaves_the_worker_alone(serve, tmp_path):
    server = serve("--", "sh")

    async def scenario(client, call):
        await call("spawn_worker", wid="W1", brief=HANG)
        timed_out = await call("wait_for_workers", wids=["W1"], timeoutSeconds=0.05)
        assert (timed_out["timedOut"], timed_out["unfinished"]) == (True, ["W1"])
        reports = asyncio.Queue()
        waiting = asyncio.create_task(call("wait_for_workers", lambda *report: reports.put(report), wids=["W1"]))
        assert (await reports.get())[2] == "0 of 1 finished; waiting for W1"
        waiting.cancel()
        assert (await call("worker_status"))["byState"]["in-turn"] == 1

    with_client(tmp_path, ["--base", server.base], scenario, mode="legacy")
    assert server.ask("/workers")["workers"][0]["state"] == "in-turn"


@pytest.mark.ports
@pytest.mark.parametrize("settings", ["", '--base "$MUSTER_BASE" -- false'], ids=["bare", "the operator's settings"])
def test_a_worker_spawns_and_awaits_two_of_its_own(serve, tmp_path, settings):
    (tmp_path / "agent.py").write_text(DELEGATING_AGENT)
    server = serve("--max-workers=1", "--", "sh")
    server.ask("/spawn", wid="Boss", brief=f"'{sys.executable}' agent.py {settings}")
    [boss] = server.ask("/tools/wait_for_workers", wids=["Boss"])["workers"]
    assert boss["reply"] == "Right of Boss\nLeft of Boss\n"


class Host:
    """Speaks the protocol by hand, so that it can leave at any point."""

    def __init__(self, tmp_path, *arguments):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen([*MCP, "--base=run", *arguments], cwd=tmp_path, text=True, **pipes)
        me = {"name": "test", "version": "1"}
        self.send(
            id=0, method="initialize", params={"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": me}
        )
        self.receive()
        self.send(method="notifications/initialized")

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0"} | message), file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def call(self, tool, **arguments):
        self.send(
            id=tool, method="tools/call", params={"name": tool, "arguments": arguments, "_meta": {"progressToken": 1}}
        )
        return self.receive()


@pytest.mark.ports
@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_a_client_that_goes_away_in_a_wait_leaves_no_process(tmp_path, eventually, ending):
    host = Host(tmp_path, "--", "sh")
    with host.process:
        host.call("spawn_worker", wid="W1", brief=f"touch begun; {HANG}")
        eventually((tmp_path / "begun").exists)
        assert host.call("wait_for_workers", wids=["W1"])["method"] == "notifications/progress"
        descendants = psutil.Process(host.process.pid).children(recursive=True)
        if ending:
            host.process.send_signal(ending)
        else:
            host.process.stdout.close()
            host.process.stdin.close()
        assert host.process.wait(60) == (-9 if ending == signal.SIGKILL else 0)
        assert "Traceback" not in host.process.stderr.read()
    eventually(lambda: all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(descendants, 0)[1]))
    if ending != signal.SIGKILL:
        assert parse_table((tmp_path / "run/registry.tsv").read_bytes()).find("W1").status == "FAILED"


def test_with_no_server_the_message_says_how_to_start_one(tmp_path):
    host = Host(tmp_path)
    with host.process:
        result = host.call("list_workers")["result"]
        assert (result["isError"], "start one with `muster serve --base" in result["content"][0]["text"]) == (
            True,
            True,
        )
        assert "only spawn_worker" in host.call("spawn")["error"]["message"]
        assert "start one with `muster serve --base" in host.process.communicate()[1]
    assert (host.process.returncode, (tmp_path / "run").exists()) == (2, False)


@pytest.mark.ports
def test_a_client_that_only_joined_leaves_the_worker_at_work(serve, tmp_path):
    server = serve("--", "sh")
    (tmp_path / "run").symlink_to(server.base)
    host = Host(tmp_path)
    with host.process:
        host.call("spawn_worker", wid="W1", brief=HANG)
        assert host.call("wait_for_workers", wids=["W1"], timeoutSeconds=3000)["method"] == "notifications/progress"
        assert host.process.communicate(timeout=60)[1] == ""
    assert (host.process.returncode, server.row("W1").status) == (0, "RUNNING")
