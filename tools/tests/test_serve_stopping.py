"""Under `muster serve`, stopped means that a worker's whole tree is gone, and a dead server's rows are settled."""

import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets us find every descendant")

SCRIPTED = "--", "sh"
# Each of these notes its pid, and if it gets SIGTERM, takes a moment to clean up. timeout(1) sends that signal again.
TOOL = """trap 'trap "" TERM; sleep 0.2; touch $1.cleaned; exit' TERM; echo $$ > $1.tmp; mv $1.tmp $1.pid
for second in $(seq 300); do sleep 1 & wait; done"""
TOOLS = "plain", "timeout", "setsid", "daemon"
FORKING = "sh tool plain & timeout 300 sh tool timeout & setsid sh tool setsid & (setsid sh tool daemon &); wait"
PROGRAM = """
import asyncio
from muster.runtime.worker import run_worker
async def agent(turn):
    await (await asyncio.create_subprocess_shell(turn.text)).wait()
    return "finished"
run_worker(agent)
"""


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def tools(tmp_path, eventually):
    """Waits for the named tools to run, and gives their processes. Any that is left afterwards is killed."""
    (tmp_path / "tool").write_text(TOOL)
    found = []

    def find(*names):
        eventually(lambda: all((tmp_path / f"{name}.pid").exists() for name in names))
        found.extend(psutil.Process(int((tmp_path / f"{name}.pid").read_text())) for name in names)
        return found

    yield find
    for process in filter(is_running, found):
        process.kill()


@pytest.mark.parametrize("worker", [SCRIPTED, ("--frames", "--", sys.executable, "-c", PROGRAM)], ids=["sh", "frames"])
@pytest.mark.parametrize("way", ["cancel", "delete", "SIGTERM", "SIGKILL"])
def test_every_descendant_gets_sigterm_and_is_gone_before_the_verdict(serve, tools, tmp_path, eventually, way, worker):
    server = serve(*worker)
    server.ask("/spawn", wid="W1", brief=FORKING)
    started = tools(*TOOLS)
    if way.startswith("SIG"):
        server.stop(signal.Signals[way])
        server = serve(*worker) if way == "SIGKILL" else server
    else:
        assert server.ask(f"/{way}", wid="W1")["ok"]
    eventually(lambda: server.row("W1").status == "FAILED")
    assert list(filter(is_running, started)) == []
    assert {path.stem for path in tmp_path.glob("*.cleaned")} == set(TOOLS)


def test_a_time_out_reaches_every_descendant_and_success_on_sigterm_is_no_success(serve, tools):
    server = serve("--turn-timeout=3", *SCRIPTED)
    server.ask("/spawn", wid="W1", brief=f"trap 'exit 0' TERM; {FORKING}")
    started = tools(*TOOLS)
    assert "_FAILED ERR the-turn-took-over-3-s" in server.receipt("W1")
    assert list(filter(is_running, started)) == []


def test_what_a_task_leaves_behind_is_killed_if_it_ignores_sigterm_and_the_task_is_done(serve, tools, tmp_path):
    server = serve(*SCRIPTED)
    brief = "trap '' TERM; (setsid sh tool daemon &); until [ -e gate ]; do sleep 0.02; done"
    server.ask("/spawn", wid="W1", brief=brief)
    [daemon] = tools("daemon")
    (tmp_path / "gate").touch()
    assert "_DONE OK" in server.receipt("W1")
    assert not is_running(daemon)


@pytest.mark.needs("git")
def test_a_cancelled_commit_leaves_no_lock(serve, shell, tools, tmp_path):
    script = """git init -q repo; cd repo; git config user.name A; git config user.email a@example.org
    touch file; git add file; echo 'cd .. && sh tool hook' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"""
    assert shell(script).returncode == 0
    server = serve(*SCRIPTED)
    server.ask("/spawn", wid="W1", brief="git commit -am work", workspace=str(tmp_path / "repo"))
    tools("hook")
    assert (lock := tmp_path / "repo/.git/index.lock").exists()
    server.ask("/cancel", wid="W1")
    server.receipt("W1")
    assert not lock.exists()


def test_a_cancel_drops_the_queued_turns_and_no_receipt_starts_the_worker_again(serve, workers, tools, tmp_path):
    server = serve(*SCRIPTED)
    boss = server.ask("/spawn", wid="W1", brief="sh tool plain")["sessionId"]
    tools("plain")
    assert workers("send", "W1", "touch queued").returncode == 0
    assert workers("cancel", "W1").stdout == "the turn ended: cancelled\nqueued turns dropped: 1\n"
    server.ask("/spawn", wid="W2", brief="true", reportTo=boss)
    server.told(f"W2: its receipt cannot be delivered to {boss}: W1 has stopped")
    assert workers("send", "W1", "echo asked for").returncode == 0
    assert workers("follow", "W1").stdout.count("[turn begins]") == 2
    assert not (tmp_path / "queued").exists()


@pytest.mark.parametrize("generations", [1, 2], ids=["its-keeper", "every-helper"])
def test_a_command_does_not_outlive_the_killing_of_the_server_and_its_helpers(serve, tools, eventually, generations):
    server = serve(*SCRIPTED)
    has_a_helper_left = generations == 1
    server.ask("/spawn", wid="W1", brief=FORKING if has_a_helper_left else "sh tool plain; true")
    started = tools(*TOOLS) if has_a_helper_left else tools("plain")
    ours = psutil.Process(server.process.pid).children(recursive=True)
    helpers = [parent for parent in started[0].parents() if parent in ours and parent.name() != "sh"][:generations]
    for process in psutil.Process(server.process.pid), *helpers:
        process.suspend()  # so that none of them can act on the death of another
    for process in helpers:
        process.kill()
    server.stop(signal.SIGKILL)
    eventually(lambda: not any(map(is_running, started)))


def test_the_tree_of_a_killed_keeper_is_gone_before_the_verdict_however_deep_it_is(serve, tools):
    server = serve(*SCRIPTED)
    script = "if [ $1 = 0 ]; then exec setsid sh tool deepest; else sh nest $(($1 - 1)); fi; true"
    server.ask("/spawn", wid="W1", brief=f"echo '{script}' > nest; sh nest 40; true")
    [deepest] = tools("deepest")
    next(parent for parent in deepest.parents() if parent.name() != "sh").kill()
    assert "the-process-that-kept-it-was-killed" in server.receipt("W1")
    assert not is_running(deepest)


def test_no_shell_takes_the_death_of_its_child_as_the_cue_for_its_next_command(serve, tools, tmp_path):
    server = serve(*SCRIPTED)
    script = "if [ $1 = 0 ]; then sh tool deepest; else setsid -w sh nest $(($1 - 1)); : > went-on; fi"
    server.ask("/spawn", wid="W1", brief=f"trap '' TERM; echo '{script}' > nest; sh nest 40")
    tools("deepest")
    server.process.terminate()
    server.told("stopping the workers")
    server.stop()  # the second signal kills them at once
    assert not (tmp_path / "went-on").exists()


def test_a_message_that_dies_with_its_server_is_told_of_by_the_next(serve, tools):
    server = serve(*SCRIPTED)
    server.ask("/spawn", wid="W1", brief="sh tool plain")
    tools("plain")
    assert server.ask("/message", wid="W1", text="true")["ok"]
    server.stop(signal.SIGKILL)
    serve(*SCRIPTED).told("W1: its server died before the turns for its messages were over")


@pytest.mark.needs("unshare")
@pytest.mark.parametrize("proc", [["--mount-proc"], []], ids=["own-proc", "foreign-proc"])
def test_the_rows_of_a_server_in_another_container_are_settled_once_it_is_dead(serve, tmp_path, eventually, proc):
    container = ["unshare", "--user", "--map-root-user", "--pid", "--kill-child", *proc]
    if subprocess.run([*container, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no pid namespace")
    first = serve(*SCRIPTED, under=container)
    second = None
    try:
        first.ask("/spawn", wid="W1", brief="touch began; sleep 300")
        eventually((tmp_path / "began").exists)
        second = serve(*SCRIPTED, under=container)  # which has run a round by now
        assert (second.row("W1").status, second.ask("/delete", wid="W1")["code"]) == ("RUNNING", "forbidden")
        first.stop(signal.SIGKILL)
        assert "_FAILED ERR recovered" in second.receipt("W1")
        assert second.ask("/delete", wid="W1")["ok"]
    finally:
        for server in filter(None, (first, second)):
            server.stop(signal.SIGKILL)  # unshare passes no other signal on


def test_deleting_a_worker_whose_folder_is_a_link_spares_the_session_behind_it(serve):
    server = serve("--", "cat")
    for wid in "A", "B":
        server.ask("/spawn", wid=wid, brief="work")
        server.receipt(wid)
    first, second = (server.base / "sessions" / server.row(wid).get("sess") for wid in "AB")
    shutil.rmtree(first)
    first.symlink_to(second)
    assert server.ask("/delete", wid="A")["dir"] is None
    assert (second / "output.log").exists()
    assert server.ask("/delete", wid="B")["dir"] == str(second)
    assert not second.exists()
