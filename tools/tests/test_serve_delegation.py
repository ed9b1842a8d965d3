"""Workers that spawn workers, on a real server. Each worker runs its brief as a script."""

import json
import os
import sys

import pytest

from muster.runtime.server.client import Client
from muster.runtime.server.feed import read_events

HANG = "echo started; sleep 300"
DELEGATING_PROGRAM = """
import os
from muster.runtime.server.client import Client
from muster.runtime.worker import run_worker
async def agent(turn):
    if turn.text != "delegate":
        return f"read: {turn.text}"
    return Client(os.environ["MUSTER_BASE"]).call("spawn_worker", {"wid": "Child", "brief": "work"})["wid"]
run_worker(agent)
"""


@pytest.fixture
def operator(tmp_path):
    return Client(tmp_path / "run 目录")


def spawn(client, wid, brief, **more):
    answer = client.call("spawn_worker", {"wid": wid, "brief": brief, **more})
    assert answer["ok"], answer
    return answer


def results(client, *wids):
    answer = client.call("wait_for_workers", {"wids": list(wids), "timeoutSeconds": 120})
    assert not answer["timedOut"]
    return answer["workers"]


def test_a_parent_gets_its_children_done_under_a_cap_of_one_and_sees_only_them(serve, operator):
    server = serve("--max-workers=1", "--", "sh")
    spawn(operator, "Other", "true")
    spawn(
        operator,
        "Boss",
        """set -e
        muster workers spawn A 'echo "$MUSTER_WID of $MUSTER_PARENT"' >&2
        muster workers spawn B 'echo "$MUSTER_WID of $MUSTER_PARENT"' >&2
        muster workers wait A B
        muster workers list --json""",
    )
    [boss] = results(operator, "Boss")
    *verdicts, listing = boss["reply"].splitlines()
    assert verdicts == ["A DONE: A of Boss", "B DONE: B of Boss"]
    assert [(each["wid"], each["parent"]) for each in json.loads(listing)["workers"]] == [("B", "Boss"), ("A", "Boss")]
    assert server.row("A").get("parent") == boss["sessionId"]
    server.until("/output?wid=Boss", lambda answer: "[receipt] WORKER_B_DONE" in answer["text"])
    assert "followUp" not in results(operator, "Boss")[0]  # it had their results, so their receipts cost it no turn


def test_a_parent_that_does_not_wait_gets_the_receipt_as_a_turn(serve, operator):
    script = 'read -r text; case $text in go) muster workers spawn Child work;; *) echo "read: $text";; esac'
    server = serve("--max-workers=1", "--", "sh", "-c", script)
    spawn(operator, "Boss", "go")
    server.until("/output?wid=Boss", lambda answer: "read: WORKER_Child_DONE" in answer["text"])
    [boss] = results(operator, "Boss")
    assert (boss["reply"], boss["followUp"]["outcome"]) == ("Child\n", "completed")
    assert boss["followUp"]["reply"].endswith("答复: read: work\n")


def test_depth_ends_at_the_limit_and_a_stop_takes_every_descendant(serve, operator, tmp_path):
    (tmp_path / "deeper").write_text(f'muster workers spawn "x$MUSTER_WID" ". ./deeper"; {HANG}')
    server = serve("--max-workers=1", "--", "sh")
    spawn(operator, "W", ". ./deeper")
    deepest = server.until("/output?wid=xxW", lambda answer: "started" in answer.get("text", ""))
    assert "limit on the depth of workers is 3" in deepest["text"]
    assert server.row("xxxW") is None
    assert operator.call("stop_worker", {"wid": "W", "reason": "enough"})["descendants"] == ["xW", "xxW"]
    assert [(each["status"], each["state"], each["reason"]) for each in results(operator, "W", "xW", "xxW")] == [
        ("FAILED", "gone", "the turn was cancelled: enough"),
        *[("FAILED", "gone", "the turn was cancelled, as a worker above it was stopped")] * 2,
    ]


def test_a_worker_has_no_say_over_itself_or_anothers_worker(serve, operator, monkeypatch):
    server = serve()
    other, me = (spawn(operator, wid, "ask first")["sessionId"] for wid in ("Other", "Me"))
    for name, value in {"BASE": str(server.base), "WID": "Me", "SESSION": me}.items():
        monkeypatch.setenv(f"MUSTER_{name}", value)
    worker = Client(server.base)
    spawn(worker, "Mine", "ask first")
    plans = server.until("/workers", lambda answer: len(answer["approvals"]) == 3)["approvals"]

    server.token, operators_token = (server.base / "sessions" / me / "token").read_text().strip(), server.token
    refused = [
        *(server.ask("/approve", wid=plan["wid"], approvalId=plan["approvalId"]) for plan in plans),
        *(server.ask("/reject", wid=plan["wid"], approvalId=plan["approvalId"]) for plan in plans),
        *(worker.call(tool, {"wid": wid}) for tool in ("stop_worker", "delete_worker") for wid in ("Me", "Other")),
        worker.call("delete_worker", {"sessionId": other}),
        worker.call("delete_worker", {"wid": "Mine", "sessionId": other}),
        worker.call("session_send_message", {"target": "Me", "content": "again"}),
        server.ask("/archive", wid="Other"),
        server.ask("/preset", sessionId=other, agentPreset="code"),
    ]
    assert {answer.get("code") for answer in refused} == {"forbidden"}
    assert server.ask("/workers?all=true")["approvals"] == plans
    assert "cannot wait for itself" in worker.call("wait_for_workers", {"wids": ["Me"]})["error"]
    assert [worker.call("list_workers", {"all": of_all})["count"] for of_all in (False, True)] == [1, 3]
    assert worker.call("report_usage", {})["sessionId"] == me
    assert worker.call("delete_worker", {"wid": "Mine"})["ok"]

    assert operator.call("stop_worker", {"wid": "Me"})["ok"]
    assert worker.call("spawn_worker", {"wid": "Late", "brief": "x"})["code"] == "bad-token"
    server.token = operators_token
    assert server.row("Late") is None


def test_a_worker_that_drops_its_variables_does_not_pass_for_the_operator(serve, operator):
    serve("--", "sh")
    spawn(operator, "Other", HANG)
    cancel = "env -u MUSTER_WID muster workers cancel Other"
    spawn(operator, "InAChild", f"{cancel}; exit")
    spawn(operator, "InItsPlace", f"exec {cancel}")
    in_a_child, in_its_place = results(operator, "InAChild", "InItsPlace")
    assert "InAChild may not stop Other" in in_a_child["reason"]
    assert "refused (forbidden)" in in_its_place["reason"]
    assert operator.call("worker_status", {"wid": "Other"})["workers"][0]["state"] == "in-turn"


@pytest.mark.ports
def test_the_queue_takes_256_and_a_shutdown_gives_each_its_verdict(serve, operator):
    server = serve("--max-workers=1", "--", "sh")
    assert [spawn(operator, f"W{n}", HANG)["state"] for n in range(257)][1:] == ["queued"] * 256
    refused = operator.call("spawn_worker", {"wid": "Over", "brief": "true"})
    assert (refused["code"], "256 are queued" in refused["error"], server.row("Over")) == ("busy", True, None)
    assert operator.call("stop_worker", {"wid": "W7"})["outcome"] == "cancelled"
    assert server.stop() == 0
    assert (server.base / "receipts.log").read_text().count("_FAILED") == 257
    assert len(list(server.base.glob("sessions/*/stdout.log"))) <= 1


def test_a_worker_that_waits_for_a_queued_one_lends_it_its_place(serve, operator, tmp_path):
    serve("--max-workers=1", "--", "sh")
    os.mkfifo(tmp_path / "gate")
    spawn(operator, "Review", "cat gate; muster workers wait Write")
    assert [spawn(operator, wid, f"echo {wid}")["state"] for wid in ("Other", "Write")] == ["queued"] * 2
    (tmp_path / "gate").write_text("")
    assert results(operator, "Review", "Other")[0]["reply"] == "Write DONE: Write\n"
    ended = [event.wid for event in read_events(operator.base, 0, None).events if event.kind == "turn-end"]
    assert ended == ["Write", "Review", "Other"]


def test_a_worker_program_that_is_idle_outlasts_its_child_and_gets_the_receipt(serve, operator):
    server = serve("--max-workers=1", "--frames", "--", sys.executable, "-c", DELEGATING_PROGRAM)
    spawn(operator, "Boss", "delegate")
    server.until("/output?wid=Boss", lambda answer: "read: WORKER_Child_DONE" in answer["text"])
    [boss] = results(operator, "Boss")
    assert (boss["reply"], boss["followUp"]["reply"][-10:]) == ("Child", "read: work")
