"""The program in spec/safe-writer.md passes the search, and only by keeping its rules."""

import json
import sys

import pytest

ADAPTER = """
import json, os, sys, writer
for line in sys.stdin:
    request = json.loads(line)
    reply, args = {"id": request["id"], "result": {}}, request["args"]
    if request["op"] == "hello":
        reply["result"] = {"protocol": 1, "name": "safe writer", "pid": os.getpid(), "profiles": ["lock"]}
        reply["result"]["capabilities"] = ["lock-file", "lock-settings"]
    elif request["op"] == "lock.add":
        writer.STALE, writer.TIMEOUT, writer.POLL = (args[name + "_ms"] / 1000 for name in ("stale", "timeout", "poll"))
        try:
            writer.add_row(args["path"], args["wid"])
        except (ValueError, OSError) as error:
            reply = {"id": request["id"], "refused": "io-error" if getattr(error, "errno", None) else str(error)}
    print(json.dumps(reply), flush=True)
"""


@pytest.fixture
def search(muster, examples, tmp_path):
    def outcomes(keyword, old="", new=""):
        (program,) = examples("spec/safe-writer.md", "python")
        assert old in program
        (tmp_path / "writer.py").write_text(program.replace(old, new))
        (tmp_path / "adapter.py").write_text(ADAPTER)
        muster("check", "-k", keyword, "--json=run.json", "--", sys.executable, "adapter.py")
        return {case["id"]: case for case in json.loads((tmp_path / "run.json").read_text())["cases"]}

    return outcomes


@pytest.mark.ports
@pytest.mark.skipif(sys.platform != "linux", reason="the gate needs Linux")
def test_the_search_finds_nothing_in_it(search):
    cases = [case for case in search("lock/search/").values() if case["applicable"]]
    not_passed = {case["id"]: case["outcome"] for case in cases if case["outcome"] != "passed"}
    assert not_passed == {"lock/search/counter": "skipped"}  # it only adds rows


@pytest.mark.ports
@pytest.mark.skipif(sys.platform != "linux", reason="the gate needs Linux")
@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("paused-holder", "if not 0 < pid < 2**31 or pid == os.getpid():", "if True:"),
        ("dead-holder", "isinstance(error, ProcessLookupError)", "False"),
        ("dead-holder", "if is_guarded and look(lock) == seen:", "if look(lock) == seen:"),
        ("errors", "suppress(FileNotFoundError), open(table", "suppress(OSError), open(table"),
        ("power-cut/table", "os.fsync(new.fileno())", "pass"),
    ],
)
def test_the_search_finds_a_broken_rule(search, case, old, new):
    assert search(f"lock/search/{case}", old, new)[f"lock/search/{case}"]["outcome"] == "failed"
