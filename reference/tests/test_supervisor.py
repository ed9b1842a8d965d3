"""The supervisor and the worker library together, in what the conformance cases cannot ask of every port."""

import asyncio
import subprocess
import sys
import tempfile
import textwrap
import threading
from pathlib import Path

import psutil
import pytest

from muster import Refusal
from muster.runtime.supervisor import Launch, Outcome, State, Supervisor, Timing

PATIENT = Timing(start_ms=60_000, lost_ms=60_000, stage_ms=60_000, tool_ms=100)


def agent(body, **options):
    program = "import asyncio, os, subprocess, time\nfrom muster.runtime.worker import run_worker\n"
    program += f"async def agent(turn):\n{textwrap.indent(textwrap.dedent(body), '    ')}\nrun_worker(agent)"
    return Launch([sys.executable, "-c", program], **options)


def supervised(test, timing=PATIENT, **options):
    async def main():
        async with asyncio.timeout(120), Supervisor(timing, **options) as supervisor:
            await test(supervisor)

    asyncio.run(main())


@pytest.fixture
def folder():
    """With a path that is short enough for sockets."""
    with tempfile.TemporaryDirectory(dir="/tmp") as path:
        yield Path(path)


def test_200_failed_starts_and_crashes_leave_nothing_behind(folder):
    me = psutil.Process()
    # The shell is as far as a worker gets quickly. One in ten is a real worker that crashes in a turn.
    doomed = [
        Launch(["no such program"]),
        Launch([]),
        Launch(["true"], cwd=folder / "missing"),
        Launch(["true"], trust={"not", "json"}),
        Launch(["true"], log=folder / "missing/log"),
        Launch(["true"], trust="x" * 200_000),
        Launch(["sh", "-c", "exit 3"]),
        Launch(["sh", "-c", "kill -9 $$"]),
        Launch(["sh", "-c", "sleep 60 & exit 0"]),
    ]

    async def test(supervisor):
        async def fails_to_start(launch):
            with pytest.raises(Refusal) as refusal:
                await supervisor.start(launch)
            assert refusal.value.code == "start-failed"

        async def crashes():
            worker = await supervisor.start(agent("os._exit(1)"))
            assert (await worker.outcome(worker.run("go"))).kind == "lost"
            assert worker.state == State.FAILED

        before, threads = (me.num_fds(), me.children()), set(threading.enumerate())
        for _ in range(20):
            await asyncio.gather(crashes(), *map(fails_to_start, doomed))
        supervisor.launcher.close()
        for thread in set(threading.enumerate()) - threads:
            thread.join(60)
        assert (me.num_fds(), me.children()) == before
        assert (list(folder.iterdir()), supervisor.workers) == ([], {})

    supervised(test, folder=str(folder))


def test_heartbeats_go_on_while_a_turn_blocks_the_event_loop():
    class Clock:
        """Stands still, and counts the reads that brought a frame."""

        def __init__(self):
            self.heard = asyncio.Semaphore(0)

        def time(self):
            self.heard.release()
            return 0

        def call_later(self, *_):
            return asyncio.Future()

    async def test(supervisor):
        worker = await supervisor.start(agent("turn.emit('blocking')\ntime.sleep(600)"))
        with worker.watch() as view:
            worker.run("go")
            await anext(view)
        clock.heard = asyncio.Semaphore(0)
        for _ in range(3):
            await clock.heard.acquire()
        assert worker.state == State.RUNNING
        worker.kill()

    supervised(test, Timing(heartbeat_ms=5), clock=(clock := Clock()))


def test_long_output_is_split_and_a_view_ends_with_its_worker():
    async def test(supervisor):
        worker = await supervisor.start(agent("turn.write('\\0账🎉' * 500_000)\nreturn 'ok'"))
        view = worker.watch()
        await worker.outcome(worker.run("go"))
        await worker.shutdown()
        assert "".join([event.data async for event in view]) == "\0账🎉" * 500_000
        assert [event async for event in worker.watch()] == []

    supervised(test)


def test_a_reply_that_cannot_be_sent_fails_only_its_turn():
    async def test(supervisor):
        worker = await supervisor.start(agent("return eval(turn.text)"))
        for text, error in [
            ("None", "invalid-payload"),
            ("exec('raise OSError(chr(0xD800) * 2_000_000)')", "???"),
            ("exec('raise KeyError')", "KeyError"),
        ]:
            outcome = await worker.outcome(worker.run(text))
            assert (outcome.kind, outcome.text[: len(error)]) == ("failed", error)
        assert await worker.outcome(worker.run("str(len(turn.history))")) == Outcome("completed", "3")

    supervised(test)


def test_questions_that_are_asked_together_wait_their_turn():
    async def test(supervisor):
        worker = await supervisor.start(agent("return str([*map(bool, await asyncio.gather(*map(turn.ask, 'ab')))])"))
        turn = worker.run("go")
        for plan, answer in ("a", worker.reject), ("b", worker.approve):
            await worker.until(State.WAITING_APPROVAL)
            assert worker.approval.plan == plan
            answer(turn.request_id, worker.approval.approval_id)
        assert await worker.outcome(turn) == Outcome("completed", "[False, True]")

    supervised(test)


def test_a_worker_has_its_folder_environment_and_log(tmp_path, monkeypatch):
    folder = tmp_path / ("很长的 文件夹" * 8)
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    body = "print(os.getcwd(), os.environ['COLOUR'], os.environ.get('MUSTER_STARTUP_FD'))\nreturn ''"

    async def test(supervisor):
        worker = await supervisor.start(agent(body, cwd=folder, env={"COLOUR": "red"}, log=folder / "log"))
        await worker.outcome(worker.run("go"))

    supervised(test)
    assert (folder / "log").read_text("utf-8") == f"{folder.resolve()} red None\n"


def test_an_abandoned_start_is_killed_and_its_name_comes_free():
    async def test(supervisor):
        start = asyncio.create_task(supervisor.start(Launch(["sleep", "600"]), "W1"))
        await asyncio.sleep(0)
        worker = supervisor.workers["W1"]
        with pytest.raises(Refusal, match="already running"):
            supervisor.spawn(Launch(["true"]), "W1")
        start.cancel()
        assert (await worker.until(), worker.forced, supervisor.workers) == (State.STOPPED, True, {})
        await supervisor.close()
        with pytest.raises(Refusal, match="closed"):
            supervisor.spawn(Launch(["true"]), "W1")

    supervised(test)


def test_a_killed_supervisor_leaves_no_worker_and_no_tool():
    launch = agent("subprocess.Popen(['sleep', '600'])\nturn.emit('busy')\ntime.sleep(600)")
    program = f"""
import asyncio, os
from muster.runtime.supervisor import Launch, Supervisor
async def main():
    worker = await Supervisor().start(Launch({launch.command!r}))
    view = worker.watch()
    worker.run("go")
    await anext(view)
    os.kill(os.getpid(), 9)
asyncio.run(main())"""
    # The worker and its tool inherit this pipe, so its end comes only when both are dead.
    finished = subprocess.run([sys.executable, "-c", program], stderr=subprocess.PIPE, timeout=60)
    assert (finished.returncode, finished.stderr) == (-9, b"")


def test_a_worker_that_is_run_by_hand_says_what_it_is():
    finished = subprocess.run(agent("pass").command, capture_output=True, text=True)
    assert finished.returncode == 1
    assert finished.stderr.startswith("This program is a worker.")


def test_the_manuals_example_prints_what_it_says(examples, tmp_path):
    worker, supervisor, printed, codec = examples("docs/supervisor.md", "python", "text")
    (tmp_path / "worker.py").write_text(worker, "utf-8")
    finished = subprocess.run([sys.executable, "-c", supervisor + codec], cwd=tmp_path, capture_output=True, text=True)
    assert (finished.stdout, finished.stderr) == (printed, "")


def test_a_supervisor_that_was_stopped_together_with_its_worker_blames_it_for_no_silence():
    """As in a paused container, no heartbeat waits in the socket when the supervisor goes on."""
    program = f"""
import asyncio, os, signal, time
from muster.runtime.supervisor import Launch, Supervisor, Timing
async def main():
    async with Supervisor(Timing(start_ms=60_000, heartbeat_ms=100, lost_ms=2500)) as supervisor:
        worker = await supervisor.start(Launch({agent("return 'done'").command!r}))
        os.kill(worker.pid, signal.SIGSTOP)
        time.sleep(2.6)
        await asyncio.sleep(0.01)
        os.kill(worker.pid, signal.SIGCONT)
        print((await worker.outcome(worker.run("go"))).text)
asyncio.run(main())"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60).stdout == b"done\n"
