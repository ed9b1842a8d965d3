"""Under `muster serve`, a task that succeeded is DONE with its reply, whatever fails meanwhile."""

import resource
import shutil
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from muster.core.refusal import Code, Refusal
from muster.core.server.results import TurnResult, program_result
from muster.core.supervisor.turns import Outcome
from muster.runtime.store import FileStore

SCRIPTED = "--", "sh"
GATED = "touch $MUSTER_WID.began; until [ -e gate ]; do sleep 0.02; done; echo the answer"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it changes another process's limits")


@pytest.fixture
def gated(tmp_path, eventually):
    """Spawns a worker that ends when the file `gate` exists, and waits until it runs."""

    def spawn(server, wid="W1", **more):
        assert server.ask("/spawn", wid=wid, brief=GATED, **more)["ok"]
        eventually((tmp_path / f"{wid}.began").exists)

    return spawn


def assert_done_with_its_reply(server, wid="W1"):
    assert server.receipt(wid).endswith("答复: the answer")
    assert (server.row(wid).status, server.report(wid).endswith("## Reply\n\nthe answer\n\n")) == ("DONE", True)


@contextmanager
def limited(server, kind, value):
    before = resource.prlimit(server.process.pid, kind)
    resource.prlimit(server.process.pid, kind, (value, before[1]))
    yield
    resource.prlimit(server.process.pid, kind, before)


@contextmanager
def results_out_of_reach(server):
    (results := server.base / "results").rmdir()
    results.touch()
    yield
    results.unlink()


@pytest.mark.parametrize(
    "trouble",
    [
        pytest.param(results_out_of_reach, id="no-folder"),
        pytest.param(lambda server: limited(server, resource.RLIMIT_FSIZE, 20), id="disk-full", marks=linux_only),
        pytest.param(lambda server: limited(server, resource.RLIMIT_NOFILE, 3), id="descriptors", marks=linux_only),
    ],
)
def test_a_result_waits_in_memory_until_the_disk_takes_it(serve, gated, tmp_path, trouble):
    gated(server := serve(*SCRIPTED))
    with trouble(server):
        (tmp_path / "gate").touch()
        server.told("W1: its report cannot be written")
        assert server.row("W1").status == "RUNNING"
    assert_done_with_its_reply(server)


def test_a_server_that_is_stopped_waits_for_the_disk_until_it_is_asked_again(serve, gated, tmp_path):
    gated(server := serve(*SCRIPTED))
    with results_out_of_reach(server):
        (tmp_path / "gate").touch()
        server.told("W1: its report cannot be written")
        server.process.terminate()
        server.told("waiting to write the reports of W1")
        assert server.stop() == 2
    server.told("the result of W1 is lost")


def test_a_server_that_cannot_save_a_verdict_says_so_and_the_next_one_saves_it(serve, gated, tmp_path):
    gated(server := serve(*SCRIPTED))
    is_held, may_go = threading.Event(), threading.Event()

    def hold(table):
        is_held.set()
        may_go.wait()
        return table

    holder = threading.Thread(target=FileStore(server.base / "registry.tsv").update, args=[hold], daemon=True)
    holder.start()
    is_held.wait()
    try:
        server.process.terminate()
        server.told("stopping the workers")
        assert server.stop() == 2
    finally:
        may_go.set()
    holder.join()
    server.told("the row of W1 has no verdict")
    assert "the-server-was-shut-down" in serve(*SCRIPTED).receipt("W1")


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda table: table.unlink(), id="moved-aside"),
        pytest.param(lambda table: table.write_text("W0\t2026-03-01_12:00:00Z\tDONE\t\n"), id="old-copy"),
        pytest.param(
            lambda table: table.write_text(table.read_text().replace("\tproc", '\t"proc')[:-1] + '"\r\n'),
            id="spreadsheet",
        ),
    ],
)
def test_a_row_that_is_lost_causes_an_alert_and_gets_its_verdict_once_it_is_back(
    serve, gated, tmp_path, eventually, damage
):
    gated(server := serve(*SCRIPTED))
    saved = (table := server.base / "registry.tsv").read_bytes()
    damage(table)
    assert server.ask("/spawn", wid="W1", brief="true")["code"] == "wid-taken"
    (tmp_path / "gate").touch()
    server.told("W1 is ours and has no verdict yet, but its row")
    eventually(lambda: list(server.base.glob("results/W1-*.md")))
    table.write_bytes(saved)
    assert_done_with_its_reply(server)


def test_a_wid_whose_row_is_lost_stays_taken_for_the_other_servers_too(serve, gated):
    gated(first := serve(*SCRIPTED))
    saved = (table := first.base / "registry.tsv").read_bytes()
    table.write_bytes(b"")
    assert serve(*SCRIPTED).ask("/spawn", wid="W1", brief="true")["code"] == "wid-taken"
    table.write_bytes(saved)


def test_a_report_that_is_removed_before_its_verdict_is_written_again(serve, gated, tmp_path, eventually):
    gated(server := serve(*SCRIPTED))
    (table := server.base / "registry.tsv").rename(tmp_path / "aside")
    (tmp_path / "gate").touch()
    eventually(lambda: list(server.base.glob("results/W1-*.md")))[0].unlink()
    (tmp_path / "aside").rename(table)
    assert_done_with_its_reply(server)


def test_a_folder_that_is_wiped_is_told_of_and_put_back(serve, gated, workers, tmp_path, eventually):
    gated(server := serve(*SCRIPTED))
    server.base.rename(tmp_path / "gone")
    server.told("were removed while it ran")
    assert workers("list").returncode == 0
    (tmp_path / "gate").touch()
    eventually(lambda: list(server.base.glob("results/W1-*.md")))
    shutil.copy(tmp_path / "gone/registry.tsv", server.base)
    assert_done_with_its_reply(server)


def test_idle_clients_starve_neither_workers_nor_other_clients(serve, gated, tmp_path):
    gated(server := serve(*SCRIPTED, under=["sh", "-c", 'ulimit -n 96 && exec "$@"', "-"]))
    with ExitStack() as stack:
        for number in range(100):
            client = stack.enter_context(socket.create_connection((server.url.hostname, server.url.port), 60))
            client.sendall(b"POST /celes-center/wor" if number % 2 else b"")
        (tmp_path / "gate").touch()
        assert_done_with_its_reply(server)


def test_more_clients_than_there_are_places_are_all_served(serve):
    server = serve("--", "true", under=["sh", "-c", 'ulimit -n 96 && exec "$@"', "-"])
    with ThreadPoolExecutor(40) as pool:
        assert all(pool.map(lambda _: server.ask("/workers")["ok"], range(120)))


def test_no_size_or_encoding_of_output_decides_a_verdict(serve):
    server = serve(*SCRIPTED)
    briefs = {
        "Long": "yes | head -c 1200000; echo the end",
        "Huge": "echo the start; yes | head -c 40000000; echo the end",
        "Noisy": "yes | head -c 17000000 >&2; echo the end",
        "Latin": r"printf 'caf\351 the end\n'",
    }
    for wid, brief in briefs.items():
        server.ask("/spawn", wid=wid, brief=brief)
    for wid in briefs:
        assert "_DONE OK" in server.receipt(wid)
        assert server.report(wid).endswith("the end\n\n")

    def session_file(wid, name):
        return server.base / "sessions" / server.row(wid).get("sess") / name

    assert server.report("Long").count("y\n") == 600_000 + 1  # the heading "Reply" ends in y
    assert "## Reply\n\nthe start\n" in server.report("Huge")
    assert f"[{40_000_018 - (2 << 20):,} bytes are left out here; see " in server.report("Huge")
    assert session_file("Huge", "output.log").stat().st_size < 33 << 20
    assert session_file("Huge", "output.log").read_bytes().endswith(b"[the log is full]\n\n[turn completed]\n")
    assert server.report("Latin").endswith("caf\ufffd the end\n\n")
    assert session_file("Latin", "stdout.log").read_bytes() == b"caf\xe9 the end\n"


def test_a_failed_commands_report_has_what_it_printed(serve):
    server = serve(*SCRIPTED)
    server.ask("/spawn", wid="W1", brief="echo half | tr a-z A-Z; echo why | tr a-z A-Z >&2; exit 1")
    server.receipt("W1")
    assert "## Output\n\nHALF\n\n[stderr]\nWHY\n" in server.report("W1")


def test_success_is_seen_even_if_the_server_inherits_an_ignored_sigchld(serve):
    ignoring = (
        "import os, signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); os.execv(sys.argv[1], sys.argv[1:])"
    )
    server = serve(*SCRIPTED, under=[sys.executable, "-c", ignoring])
    server.ask("/spawn", wid="W1", brief="echo the answer")
    server.ask("/spawn", wid="W2", brief="exit 3")
    assert_done_with_its_reply(server)
    assert "exited-with-status-3" in server.receipt("W2")


def test_the_servers_own_pause_does_not_count_against_a_turn(serve, gated, tmp_path):
    gated(server := serve("--turn-timeout=4", *SCRIPTED))
    assert server.ask("/health")["ok"]  # by now it has set the turn's timer
    server.process.send_signal(signal.SIGSTOP)
    time.sleep(4.1)  # the pause is what is tested
    server.process.send_signal(signal.SIGCONT)
    assert server.ask("/health")["ok"]
    (tmp_path / "gate").touch()
    assert_done_with_its_reply(server)


def test_the_wait_for_an_approval_does_not_count_against_a_turn(serve):
    server = serve("--turn-timeout=2")
    server.ask("/spawn", wid="W1", brief="ask me")
    [waiting] = server.until("/workers", lambda answer: answer["approvals"])["approvals"]
    time.sleep(2.1)  # the wait is what is tested
    assert server.ask("/approve", wid="W1", approvalId=waiting["approvalId"])["ok"]
    assert "_DONE OK" in server.receipt("W1")


PROGRAM = """
import os
from muster.runtime.worker import run_worker
async def agent(turn):
    return eval(turn.text)
run_worker(agent)
"""


def test_a_worker_program_may_reply_and_print_at_any_length(serve):
    server = serve("--frames", "--", sys.executable, "-c", PROGRAM)
    server.ask("/spawn", wid="W1", brief="print('p' * 35_000_000) or 'r' * 2_000_000 + chr(0xD800) + 'the end'")
    assert "_DONE OK" in server.receipt("W1")
    assert server.report("W1").endswith("r?the end\n")
    folder = server.base / "sessions" / server.row("W1").get("sess")
    assert "r" * 2_000_000 in (folder / "output.log").read_text()
    assert (folder / "process.log").stat().st_size < 33 << 20


def test_a_usage_event_adds_to_those_before_it(serve):
    server = serve("--frames", "--", sys.executable, "-c", PROGRAM)
    events = [{"tokenUsage": {"outputTokens": 5}, "sessionStats": {"turns": 1}}, {"sessionStats": {"steps": 2}}]
    server.ask("/spawn", wid="W1", brief=f"str(list(map(turn.emit, ['usage', 'usage'], {events})))")
    server.receipt("W1")
    usage = server.ask("/usage?wid=W1")["usage"]
    assert (usage["tokenUsage"], usage["sessionStats"]) == ({"outputTokens": 5}, {"turns": 1, "steps": 2})


def test_a_turn_that_a_failed_worker_abandons_has_the_failure_as_its_reason():
    silent = Refusal(Code.SILENT, "the worker sent nothing")
    assert program_result(Outcome("cancelled"), None, silent) == TurnResult("lost", "the worker sent nothing")
    assert program_result(Outcome("completed", "just in time"), None, silent).reason is None
