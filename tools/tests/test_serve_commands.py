"""`muster workers` in a script, and the server's live state, feed, settings and description."""

import json
import signal
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import jsonschema
import pytest
from click.testing import CliRunner

from muster import Refusal
from muster.core import spec
from muster.runtime.server.feed import Feed, read_events
from muster_tools.commands.workers import command

HANG = "echo started; sleep 300"


@pytest.fixture
def run(tmp_path):
    """Runs `muster workers` in this process, which is far quicker."""

    def invoke(*arguments, **options):
        arguments = ["--base", tmp_path / "run 目录", *arguments]
        return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False, **options)

    return invoke


def open_feed(server, query="", **headers):
    connection = HTTPConnection(server.url.netloc, timeout=60)
    connection.request(
        "GET", f"{server.url.path}/events{query}", headers={"x-celes-center-token": server.token} | headers
    )
    return closing(connection.getresponse())


def events_until(response, kind):
    events = []
    for line in response:
        if line.startswith(b"data:"):
            events.append(json.loads(line[5:]))
            if events[-1]["kind"] == kind:
                return events
    raise AssertionError(f"the feed ended with no {kind}: {events}")


def test_the_readmes_three_lines_work(examples, shell):
    [lines] = [block for block in examples("README.md", "sh") if "muster serve" in block]
    finished = shell(f"trap 'kill $!; wait' EXIT\n{lines}")
    assert (len(lines.splitlines()), finished.returncode) == (3, 0)
    assert finished.stdout.endswith("hello DONE: PASS MUSTER\n")


@pytest.mark.ports
def test_the_manuals_five_lines_run_ten_tasks_under_a_cap_of_four(examples, shell, tmp_path):
    [script] = [block for block in examples("docs/server.md", "bash") if "--max-workers 4" in block]
    finished = shell(script)
    assert (len(script.splitlines()), finished.returncode) == (5, 1)
    assert (finished.stdout.count(" DONE: "), finished.stdout.count(" FAILED: ")) == (9, 1)
    at_work = most = 0
    for event in read_events(next(tmp_path.glob("batch.*")), 0, None).events:
        at_work += {"turn-start": 1, "turn-end": -1}.get(event.kind, 0)
        most = max(most, at_work)
    assert 1 <= most <= 4


def test_a_brief_is_the_same_however_it_is_given_or_saved(serve, run, tmp_path):
    serve("--", "cat")
    brief, file = "数一数\n\n## Reply\n\nnot the reply\n", tmp_path / "brief.txt"
    run("spawn", "Argument", brief)
    run("spawn", "Stdin", input=brief)
    saved = {"Plain": brief.encode(), "Notepad": brief.replace("\n", "\r\n").encode("utf-8-sig")}
    for wid, data in (saved | {"PowerShell": brief.encode("utf-16")}).items():
        file.write_bytes(data)
        assert run("spawn", wid, "--file", file).stdout == f"{wid}\n"
    wids = "Argument", "Stdin", "Plain", "Notepad", "PowerShell"
    assert run("wait", *wids).exit_code == 0
    assert {run("report", wid, "--reply").stdout for wid in wids} == {brief}
    for data, cause in (b"caf\xe9", "not text in UTF-8"), (b" \n", "is empty"), (b"x" * (1 << 20) + b"x", "1 MiB"):
        with pytest.raises(Refusal, match=cause):
            run("spawn", "Bad", input=data)
    assert "Bad" not in run("list").stdout


def test_wait_follow_and_retry_tell_the_verdict_by_their_exit_status(serve, run):
    serve("--", "sh")
    for wid, brief in {"Good": "echo fine", "Slow": HANG, "fix": "test -e tried || { touch tried; exit 7; }"}.items():
        run("spawn", wid, brief)
    failed = run("wait", "Good", "fix")
    assert (failed.exit_code, failed.stdout) == (1, "Good DONE: fine\nfix FAILED: the command exited with status 7\n")
    assert [run("follow", wid).exit_code for wid in ("Good", "fix")] == [0, 1]
    timed_out = run("wait", "Good", "Slow", "--timeout=0.05", "--json")
    assert (timed_out.exit_code, json.loads(timed_out.stdout)["unfinished"]) == (3, ["Slow"])
    assert run("status", "Slow").stdout.endswith("Slow RUNNING (in-turn)\n")

    assert [run("retry", "fix").stdout for _ in range(2)] == ["fix_2\n", "fix_3\n"]
    assert run("wait", "fix_2", "fix_3").exit_code == 0
    with pytest.raises(Refusal, match="has not finished"):
        run("retry", "Slow")
    with pytest.raises(Refusal, match=r"'fix-login' cannot follow 'fix': reports are named .* Use 'fix_login'"):
        run("spawn", "fix-login", "true")
    assert run("spawn", "fix_login", "true").exit_code == 0

    run("send", "Good", "echo no good >&2; exit 1")
    assert run("follow", "Good").exit_code == 1
    assert run("wait", "Good").stdout.endswith("Good follow-up failed: the command exited with status 1: no good\n")
    assert run("delete", "Good", "Slow", "fix").exit_code == 0
    assert [line.split()[2].partition("·")[0] for line in run("list").stdout.splitlines()] == [
        "fix_login",
        "fix_3",
        "fix_2",
    ]


def test_an_unknown_wid_is_an_error_everywhere_and_changes_nothing(serve, run, eventually):
    server = serve("--", "cat")
    run("spawn", "W1", "work")
    run("wait", "W1")
    eventually(lambda: not server.row("W1").get("notify"))  # the receipt is noted in a later write (DSP-37)
    before = (server.base / "registry.tsv").read_bytes()
    more = {"send": ["text"], "approve": ["id"], "reject": ["id"], "wait": ["W1"], "delete": ["W1"]}
    for name in command.commands.keys() - {"spawn", "list"}:
        with pytest.raises(Refusal, match="there is no worker 'W2'"):
            run(name, "W2", *more.get(name, []))
    assert run("status", "").exit_code == 2
    for path in "report", "receipts", "output", "events", "usage":
        assert server.ask(f"/{path}?wid=W2")["code"] == "not-found"
    for tool in "report_usage", "delete_worker":
        assert server.ask(f"/tools/{tool}", sessionId="W1x")["code"] == "not-found"
    assert "give it as wid" in server.ask("/tools/delete_worker", sessionId="W1")["error"]
    for tool in "report_usage", "delete_worker", "stop_worker", "worker_status":
        assert server.ask(f"/tools/{tool}", wid="W2")["code"] == "not-found"
    assert (server.base / "registry.tsv").read_bytes() == before


def test_state_and_feed_follow_a_worker_through_a_plan_and_a_follow_up(serve, run):
    server = serve("--max-workers=1")

    def states():
        return {state: count for state, count in json.loads(run("status", "--json").stdout)["byState"].items() if count}

    with open_feed(server) as feed:
        run("spawn", "W1", "ask me")
        events = events_until(feed, "plan")
        server.ask("/tools/spawn_worker", wid="W2", brief="count")
        assert states() == {"waiting-for-approval": 1, "queued": 1}
        assert "I plan to count 2 words." in server.ask("/output?wid=W1")["text"]
        assert "W1 waits for approval" in run("wait", "W1", "--timeout=0").stderr
        run("approve", "W1", events[-1]["approvalId"])
        run("wait", "W1", "W2")
        assert states() == {"gone": 1, "idle": 1}  # the first has made room for the second

    with open_feed(server, "?wid=W2", **{"Last-Event-ID": str(events[-1]["id"])}) as feed:
        run("send", "W2", "ask more")
        events = events_until(feed, "plan")
        assert states() == {"gone": 1, "waiting-for-approval": 1}
        run("reject", "W2", events[-1]["approvalId"], "no")
        events += events_until(feed, "turn-end")
    kinds = "spawn turn-start turn-end verdict message turn-start plan decision turn-end"
    assert [event["kind"] for event in events] == kinds.split()
    assert list(map(json.loads, run("events", "W2", "--json").stdout.splitlines())) == events

    usage, report = run("usage", "W2").stdout, run("report", "W2").stdout
    server.stop(signal.SIGKILL)
    serve()
    assert (run("usage", "W2").stdout, run("report", "W2").stdout) == (usage, report)
    assert (usage, states()) == ("sessionStats.turns: 1\n", {"gone": 2})
    assert "W2 follow-up completed: I counted nothing" in run("wait", "W2").stdout


def test_readers_that_stall_hold_up_no_worker_and_leave_room_for_other_requests(serve, run):
    server = serve("--", "cat", under=["sh", "-c", 'ulimit -n 128; exec "$@"', "sh"])  # 16 connections, and 8 waits
    line = json.dumps({"time": "2026-03-01_12:00:00Z", "kind": "alert", "text": "x" * 1000})
    (server.base / "events.jsonl").write_text(f"{line}\n" * 20_000)
    with ExitStack() as stack:
        readers = [stack.enter_context(open_feed(server)) for _ in range(9)]
        assert [reader.status for reader in readers] == [200] * 8 + [409]
        run("spawn", "W1", "work")
        assert run("wait", "W1").stdout == "W1 DONE: work\n"
        assert server.stop() == 0


def test_events_that_the_disk_refuses_wait_and_a_torn_one_is_passed_over(tmp_path):
    alerts, file = [], tmp_path / "events.jsonl"
    feed = Feed(tmp_path, alerts.append, lambda: None)
    file.mkdir()
    feed.tell("message", "W1", "x" * 1000)
    feed.tell("message", "W1", "y" * 1001)
    file.rmdir()
    file.write_text('{"time": "2026-')
    feed.flush()
    assert [event.text for event in read_events(tmp_path, 0, None).events] == ["x" * 1000, "y" * 1000 + "…"]
    assert len(alerts) == 1


def test_the_default_model_and_the_roots_are_kept_to(serve, run, tmp_path):
    for folder in "briefs", "trees/one", "elsewhere":
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "task").write_text("work")
    (tmp_path / "trees/link").symlink_to(tmp_path / "elsewhere")
    settings = "--default-model=small", "--brief-root=briefs", "--workspace-root=trees"
    server = serve(*settings, "--", "sh", "-c", 'echo "$MUSTER_MODEL [$MUSTER_PROVIDER] ${PWD##*/}"')
    server.ask("/spawn", wid="W1", briefFile=str(tmp_path / "briefs/task"), workspace=str(tmp_path / "trees/one"))
    run("spawn", "W2", "work", "--model=large", "--workspace", tmp_path / "trees")
    assert run("wait", "W1", "W2").stdout == "W1 DONE: small [] one\nW2 DONE: large [] trees\n"
    assert not server.ask("/spawn", wid="W3", briefFile=str(tmp_path / "elsewhere/task"))["ok"]
    assert "workspaceRoots" in server.ask("/spawn", wid="W3", brief="x", workspace=f"{tmp_path}/trees/link")["error"]
    assert server.row("W3") is None


def test_each_route_in_the_description_answers_as_described(serve):
    server, document = serve(), json.loads((spec.FOLDER / "schema/server-openapi.json").read_text("utf-8"))
    unasked = set(document["paths"])

    def check(path, kind, answer):
        [operation] = document["paths"][path].values()
        schema = operation["responses"]["200"]["content"][kind]["schema"]
        jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(answer)
        unasked.discard(path)
        return answer

    def ask(path, **body):
        return check(path.partition("?")[0], "application/json", server.ask(path, **body))

    def plan_of(wid):
        return ask("/watch", wids=[wid], waitSeconds=50)["approvals"][0]["approvalId"]

    ask("/spawn", wid="W1", brief="ask")
    ask("/approve", wid="W1", approvalId=plan_of("W1"))
    ask("/tools/wait_for_workers", wids=["W1"])
    for path in "health", "presets", "workers", "report", "receipts", "output", "usage":
        ask(f"/{path}" + "?wid=W1" * (path not in ("health", "presets", "workers")))
    ask("/tools/list_workers", all=True)
    ask("/tools/report_usage", wid="W1")
    ask("/message", wid="W1", text="ask")
    ask("/tools/session_send_message", target="W1", content="ask")
    ask("/reject", wid="W1", approvalId=plan_of("W1"))
    ask("/tools/worker_status", wid="W1")
    ask("/cancel", wid="W1")
    ask("/tools/stop_worker", wid=ask("/retry", wid="W1")["wid"])
    ask("/tools/delete_worker", wid=ask("/tools/spawn_worker", wid="W2", brief="count")["wid"])
    ask("/archive", wid="W1")
    ask("/delete", wid="W1")
    with open_feed(server) as feed:
        for event in events_until(feed, "delete"):
            check("/events", "text/event-stream", event)
    assert unasked == {"/preset"}  # which takes only a session that has no brief yet


def test_a_spawn_whose_client_leaves_while_it_waits_for_a_place_never_starts(serve, run):
    server = serve("--max-workers=1", "--", "sh")
    run("spawn", "W1", HANG)
    with closing(HTTPConnection(server.url.netloc)) as connection:
        order = json.dumps({"wid": "W2", "brief": "true", "waitSeconds": 300})
        headers = {"x-celes-center-token": server.token, "content-type": "application/json"}
        connection.request("POST", f"{server.url.path}/spawn", order, headers)
        run("status")
        connection.sock.shutdown(socket.SHUT_RDWR)
    run("cancel", "W1")
    run("spawn", "W3", "true")
    assert (run("wait", "W3").exit_code, server.row("W2")) == (0, None)


def test_every_command_prints_json_when_asked(serve, run):
    server, asked = serve(), set()

    def ask(name, *arguments):
        asked.add(name)
        finished = run(name, *arguments, "--json")
        assert finished.exit_code == 0, finished.output
        return [json.loads(line) for line in finished.stdout.splitlines()]

    def plan():
        return server.ask("/watch", wids=["W1"], waitSeconds=50)["approvals"][0]["approvalId"]

    assert ask("spawn", "W1", "ask")[0]["state"] == "starting"
    assert ask("approve", "W1", plan()) == [{"ok": True}]
    assert ask("wait", "W1")[0]["allDone"]
    for name in "follow", "report", "status", "receipts", "usage":
        assert ask(name, "W1")[-1]["ok"]
    assert "[waits for approval " in run("follow", "W1").stdout
    assert ask("send", "W1", "ask")[0]["wid"] == "W1"
    assert ask("reject", "W1", plan()) == [{"ok": True}]
    assert ask("cancel", ask("retry", "W1")[0]["wid"])[0]["outcome"] == "cancelled"
    assert [worker["wid"] for worker in ask("list")[0]["workers"]] == ["W1_2", "W1"]
    assert [worker["wid"] for worker in ask("delete", "W1", "W1_2")[0]["workers"]] == ["W1", "W1_2"]
    assert ask("events")[-1]["kind"] == "delete"
    assert asked == command.commands.keys()
