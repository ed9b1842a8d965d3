"""Times each command, route and tool in a folder that 10 workers have left, and in one of 100,000."""

import json
import shutil
import subprocess
import sys
from http.client import HTTPConnection
from itertools import count

import pytest

from muster.core.server.routes import ROUTES

pytestmark = pytest.mark.goal
on_both_sizes = pytest.mark.parametrize("size", [10, 100_000])

WIDS = (f"op{n}" for n in count())


@pytest.fixture
def command(timed, tmp_path):
    """Times the command that `line` spells, from start to exit. A word in capitals stands for one of `words`."""

    def run(size, line, status=0, **words):
        arguments = [sys.executable, "-m", "muster_tools", *(words.get(word, word) for word in line.split())]
        with timed(f"muster {line}", size):
            finished = subprocess.run(arguments, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert finished.returncode == status, finished.stderr

    return run


def asking(server):
    """Spawns a demonstration worker, and gives its wid and the id of the plan for which it waits."""
    server.ask("/spawn", wid=(wid := next(WIDS)), brief="ask first")
    [plan] = server.ask("/watch", wids=[wid], waitSeconds=60)["approvals"]
    return wid, plan["approvalId"]


def finish(server, wid):
    assert not server.ask("/tools/wait_for_workers", wids=[wid])["timedOut"]


def test_commands_that_read_no_table(command, muster):
    muster("check", "--profile=registry", "--json=run.json")
    for line in (
        "--help",
        "spec REG-12",
        "init node port",
        "check --list",
        "compare run.json run.json",
        "fixtures check",
        "fixtures export cases",
        "tmp-clean .",
    ):
        command(10, line)


@on_both_sizes
def test_commands_on_a_table(command, long_runs, tmp_path, size):
    base = long_runs(size, True)
    table = shutil.copy(base / "registry.tsv", tmp_path)
    for line in (
        "lint FILE",
        "show FILE",
        "show FILE --json",
        "explain DIR",
        "row add FILE new",
        "row set FILE new state=busy",
        "row edit FILE -- sed s/state=busy/state=idle/",
        "row finish FILE new",
    ):
        command(size, line, FILE=table, DIR=base)


@on_both_sizes
def test_commands_on_a_server(command, timed, long_run, serve, monkeypatch, size):
    long_run(size)
    with timed("muster serve, until it listens", size):
        server = serve()
    monkeypatch.setenv("MUSTER_BASE", str(server.base))

    wid, old = next(WIDS), f"old{size // 2}"
    command(size, "workers spawn WID work", WID=wid)
    finish(server, wid)
    for line in "wait", "report", "status", "receipts", "usage", "follow", "events":
        command(size, f"workers {line} WID", WID=old)
    for line in "list", "status", "receipts", "events":
        command(size, f"workers {line}")
    for line in "send WID more", "retry WID", "delete WID":
        command(size, f"workers {line}", WID=wid)
    for line in "approve WID ID", "reject WID ID", "cancel WID":
        wid, plan = asking(server)
        command(size, f"workers {line}", WID=wid, ID=plan)
        finish(server, wid)

    client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "muster_tools", "mcp"], **pipes) as mcp:
        with timed("muster mcp, until it answers", size):
            print(request, file=mcp.stdin, flush=True)
            assert "result" in json.loads(mcp.stdout.readline())
        mcp.stdin.close()
        mcp.wait()


@on_both_sizes
def test_routes_and_tools(timed, long_run, serve, size):
    long_run(size)
    server, asked, old = serve(), set(), f"old{size // 2}"

    def ask(label, code=None, **body):
        """`label` is the path and any query, in which OLD is a worker of long ago, and then any remark."""
        path = label.split()[0].replace("OLD", old)
        asked.add(path.partition("?")[0])
        with timed(label, size):
            answer = server.ask(path, **body)
        assert answer.get("code") == code, answer
        return answer

    for path in "/health", "/presets", "/workers", "/receipts":
        ask(path)
    for path in "/usage", "/report", "/receipts", "/output":
        ask(f"{path}?wid=OLD")
    for path in "/tools/report_usage", "/tools/worker_status":
        ask(path, wid=old)
    ask("/tools/worker_status of all", wid=None)
    ask("/tools/list_workers", includeDead=True)
    ask("/watch", wids=[old])
    ask("/tools/wait_for_workers", wids=[old])
    ask("/tools/wait_for_workers for up to 1,000", wids=[f"old{n}" for n in range(0, size, size // 1000 or 1)])
    ask("/spawn of a wid that is taken", "wid-taken", wid=old, brief="work")

    for spawn, delete in ("/spawn", "/delete"), ("/tools/spawn_worker", "/tools/delete_worker"):
        session = ask(spawn, wid=(wid := next(WIDS)), brief="work")["sessionId"]
        finish(server, wid)
        ask(
            "/preset",
            "agent-preset-locked",
            sessionId=session,
            agentPreset=server.ask("/presets")["presets"][0]["name"],
        )
        ask("/message", wid=wid, text="more")
        ask("/tools/session_send_message", target=wid, content="more")
        finish(server, ask("/retry", wid=wid)["wid"])
        ask("/archive", wid=wid)
        ask(delete, wid=wid)
    for path in "/approve", "/reject", "/cancel", "/tools/stop_worker":
        wid, plan = asking(server)
        ask(path, wid=wid, **{"approvalId": plan} if path in ("/approve", "/reject") else {})
        finish(server, wid)

    with timed("/events?wid=OLD, until the first", size):
        connection = HTTPConnection(server.url.netloc)
        connection.request("GET", f"{server.url.path}/events?wid={old}", headers={"x-celes-center-token": server.token})
        assert any(line.startswith(b"data:") for line in connection.getresponse())
    connection.close()
    assert asked | {"/events"} == {route.path for route in ROUTES}
