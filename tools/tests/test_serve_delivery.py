"""Under `muster serve`, what was accepted is delivered or its loss is told, and nothing leaks."""

import json
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from muster import parse_table
from muster.runtime.processes import process_with

SCRIPTED = "--", "sh"


@pytest.mark.parametrize(
    ("field", "named"),
    [
        ({"cwd": "."}, "no field 'cwd'"),
        ({"workspce": "."}, "no field 'workspce'"),
        ({"workspace": "missing"}, "the workspace 'missing'"),
        ({"agentPreset": "standrd"}, "no preset 'standrd'"),
        ({"reportTo": "Nobody"}, "reportTo 'Nobody'"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_spawn_that_cannot_work_is_refused_and_leaves_its_wid_free(serve, field, named):
    server = serve("--", "cat")
    refused = server.ask("/spawn", wid="W1", brief="work", **field)
    assert (refused["ok"], refused.get("step"), named in refused.get("error", "")) == (False, "validate", True)
    assert server.ask("/spawn", wid="W1", brief="work")["ok"]


def test_a_brief_file_that_no_frame_can_hold_is_refused(serve):
    server = serve()
    (file := server.base / "workspaces/long.txt").parent.mkdir()
    file.write_text("line\n" * 200_000)
    assert server.ask("/spawn", wid="W1", briefFile=str(file)).get("code") == "too-large"


def test_a_recipient_may_be_named_by_its_wid(serve):
    server = serve("--", "cat")
    server.ask("/spawn", wid="Boss", brief="wait")
    server.ask("/spawn", wid="W1", brief="counted", reportTo="Boss")
    server.until("/output?wid=Boss", lambda answer: "WORKER_W1_DONE" in answer["text"])


def test_a_receipt_for_a_parent_whose_process_was_evicted_is_logged_and_its_loss_told(serve, eventually):
    server = serve("--max-workers=1")
    boss = server.ask("/spawn", wid="Boss", brief="wait")["sessionId"]
    server.receipt("Boss")
    assert server.ask("/spawn", wid="W1", brief="counted", reportTo=boss)["ok"]
    server.told(f"W1: its receipt cannot be delivered to {boss}")
    eventually(lambda: server.row("W1").get("notify") == "undeliverable")
    assert len(server.ask("/receipts?wid=W1")["receipts"]) == 1
    assert "W1: a fallback receipt went to" not in (server.base / "watcher.log").read_text()


def test_a_message_for_a_worker_that_then_dies_is_told_of(serve, tmp_path):
    program = """
import asyncio, os
from muster.runtime.worker import run_worker
async def agent(turn):
    while not os.path.exists("gate"):
        await asyncio.sleep(0.02)
    os._exit(1)
run_worker(agent)"""
    server = serve("--frames", "--", sys.executable, "-c", program)
    server.ask("/spawn", wid="W1", brief="work")
    assert server.ask("/message", wid="W1", text="more")["ok"]
    (tmp_path / "gate").touch()
    server.told("W1: 1 of its queued turns will not run")


def test_a_receipt_is_read_whole_and_once_after_a_torn_write_and_a_crash(serve, workers):
    server = serve("--", "cat")
    (log := server.base / "receipts.log").write_text("2026-03-01_12:00:00Z WORKER_W1_DONE OK (rep")
    assert workers("receipts").stdout == ""
    server.ask("/spawn", wid="W1", brief="work")
    assert server.receipt("W1").endswith("(key: W1:0) 答复: work")
    server.stop()

    # This is what a crash between the receipt and its marker leaves.
    (server.base / "results/W1.auto-receipt").unlink()
    table = server.base / "registry.tsv"
    table.write_text(table.read_text().replace("\n", " notify=pending\n"))
    serve("--", "cat").stop()
    assert (server.row("W1").get("notify"), len(workers("receipts").stdout.splitlines())) == (None, 1)
    assert log.read_text("utf-8").count("\n") == 2


def test_no_receipt_is_dropped_from_a_long_log(serve):
    server = serve("--", "cat")
    (server.base / "receipts.log.1").write_text("2026-03-01_12:00:00Z WORKER_Old_DONE OK\n")
    (server.base / "receipts.log").write_text(f"2026-03-01_12:00:00Z {'x' * (5 << 20)}\n")
    server.ask("/spawn", wid="W1", brief="work")
    server.receipt("W1")
    assert len(server.ask("/receipts")["receipts"]) == 2


@pytest.mark.needs("git")
def test_git_neither_commits_nor_cleans_the_folder_and_still_sees_the_users_files(serve, shell, tmp_path):
    assert shell("git init -q .").returncode == 0
    server = serve(*SCRIPTED)
    (server.base / "token.py").touch()
    server.ask("/spawn", wid="W0", brief="true", autoDelete=True)
    server.receipt("W0")
    server.ask("/spawn", wid="W1", brief="git add -A && git clean -qfd && git ls-files -z | tr '\\0' ' '")
    assert server.receipt("W1").endswith("答复: run 目录/token.py")
    assert (server.base / "token").exists()


def test_other_users_can_read_no_brief_and_no_reply_in_a_folder_that_is_open_to_them(serve, tmp_path):
    (base := tmp_path / "run 目录").mkdir()
    base.chmod(0o755)
    server = serve(*SCRIPTED, under=["sh", "-c", 'umask 022 && exec "$@"', "-"])
    for wid, brief in ("W1", "echo secret"), ("W2", "echo secret >&2; false"):
        server.ask("/spawn", wid=wid, brief=brief)
        server.receipt(wid)
    server.stop()

    def readable(folder):
        for path in folder.iterdir():
            if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
                yield from readable(path) if path.is_dir() else [path]

    assert [path for path in readable(base) if "secret" in path.name + path.read_text("utf-8")] == []


def test_a_worker_is_told_of_a_model_only_as_far_as_one_was_chosen(serve):
    server = serve("--", "sh", "-c", 'echo "${MUSTER_PROVIDER-none} ${MUSTER_MODEL-none} ${MUSTER_EFFORT-none}"')
    server.ask("/spawn", wid="W1", brief="work")
    server.ask("/spawn", wid="W2", brief="work", model="mine")
    assert server.receipt("W1").endswith("答复: none none none")
    assert server.receipt("W2").endswith("答复: none mine none")


def test_the_manuals_worker_asks_for_approval_under_the_preset_careful(serve, examples):
    worker = examples("docs/supervisor.md", "python")[0]
    server = serve("--frames", "--preset=careful", "--", sys.executable, "-c", worker)
    server.ask("/spawn", wid="W1", brief="tidy up")
    listed = server.until("/workers", lambda answer: answer["approvals"] or answer["workers"][0]["status"] == "DONE")
    assert [waiting["plan"] for waiting in listed["approvals"]] == ["I will tidy up"]


def test_a_folder_of_the_first_release_opens_whole(serve, workers, muster, tmp_path):
    # Its owner's pid means nothing on this machine, so it becomes that of a process which has died here.
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        owner = process_with(process.pid)
    base = tmp_path / "run 目录"
    for name, text in json.loads(Path(__file__).with_name("run-0.1.0.json").read_text("utf-8"))["files"].items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_text(re.sub(r"proc=\d+ inst=\S+", f"proc={owner.pid} inst={owner.inst}", text), "utf-8")
    (base / "token").chmod(0o600)
    before = {path: path.read_bytes() for path in base.rglob("*") if path.is_file()}
    old_rows = parse_table(before[base / "registry.tsv"]).rows
    server = serve(*SCRIPTED)

    assert server.token == before[base / "token"].decode().strip()
    assert "_FAILED ERR recovered" in server.receipt("Running")
    assert "_DONE OK" in server.receipt("Delivered")
    listed = {each["wid"]: each["status"] for each in server.ask("/workers?archived=true")["workers"]}
    done, failed = ["Done", "Archived", "Delivered", "Rotated"], ["Failed", "Running"]
    assert listed == dict.fromkeys(done, "DONE") | dict.fromkeys(failed, "FAILED")
    assert "Archived" not in workers("list").stdout
    assert [line.split()[1] for line in workers("receipts").stdout.splitlines()[:5]] == [
        f"WORKER_{name}" for name in ("Rotated_DONE", "Done_DONE", "Failed_FAILED", "Archived_DONE", "Deleted_DONE")
    ]
    assert "数一数" in workers("follow", "Done").stdout
    assert {server.ask("/spawn", wid=row.wid, brief="true")["code"] for row in old_rows} == {"wid-taken"}
    for row in old_rows:
        assert row.status == "RUNNING" or server.row(row.wid).columns == row.columns
    for path, content in before.items():
        assert path.name == "registry.tsv" or path.parent.name == "servers" or path.read_bytes().startswith(content)
    assert workers("delete", "Done").returncode == 0
    assert muster("lint", base / "registry.tsv").stdout == ""
