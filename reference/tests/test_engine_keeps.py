"""What an engine must not lose or leak under its default settings, where the cases cannot see it."""

import asyncio
import errno
import os
import subprocess

import pytest

from muster import Refusal, parse_table
from muster.runtime.engine import Engine, Spawn, Watchdog
from muster.runtime.store import MemoryStore


class FailingStore(MemoryStore):
    """Raises each error in `reads` or `updates` once."""

    def __init__(self):
        super().__init__()
        self.reads, self.updates = [], []

    def read(self):
        if self.reads:
            raise self.reads.pop()
        return super().read()

    def update(self, change):
        if self.updates:
            raise self.updates.pop()
        return super().update(change)


class Alerts:
    """Lets a test wait for an alert."""

    def __init__(self, caplog):
        self._caplog = caplog

    async def until(self, text):
        while text not in self._caplog.text:
            await asyncio.sleep(0.001)

    def count(self, text):
        return self._caplog.text.count(text)


@pytest.fixture
def alerts(caplog):
    return Alerts(caplog)


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setitem(Engine.__init__.__kwdefaults__, "retry_ms", 5)
    with asyncio.Runner() as runner:
        yield lambda work: runner.run(asyncio.wait_for(work, 30))


async def answer(session, text):
    return "There are 12."


def gated(gate):
    async def agent(session, text):
        await gate.wait()
        return "There are 12."

    return agent


def statuses(folder):
    return {row.wid: row.status for row in parse_table((folder / "registry.tsv").read_bytes()).rows}


def report(folder):
    [path] = (folder / "results").iterdir()
    return path.read_text()


@pytest.mark.parametrize("obstacle", ["results", "registry.tsv"])
def test_an_outcome_waits_for_a_file_that_is_out_of_place_and_is_retried_unasked(run, tmp_path, alerts, obstacle):
    path, aside, gate = tmp_path / obstacle, tmp_path / "aside", asyncio.Event()

    async def scenario():
        async with Engine(tmp_path, gated(gate)) as engine:
            await engine.spawn(Spawn("W1", "Go.", report_to="host"))
            path.touch() if obstacle == "results" else path.rename(aside)
            gate.set()
            await alerts.until("the outcome of W1 waits")
            path.unlink() if obstacle == "results" else aside.rename(path)
            return await engine.mailbox.recv("host")

    assert run(scenario()).content.startswith("WORKER_W1_DONE")
    assert (statuses(tmp_path), "There are 12." in report(tmp_path)) == ({"W1": "DONE"}, True)
    assert alerts.count("waits in memory") == 1


def test_leaving_waits_for_a_report_that_is_held(run, tmp_path, alerts):
    (tmp_path / "results").touch()

    async def scenario():
        async with Engine(tmp_path, answer) as engine:
            await engine.spawn(Spawn("W1", "Go."))
            await alerts.until("waits in memory")
            asyncio.get_running_loop().call_later(0.02, (tmp_path / "results").unlink)

    run(scenario())
    assert (statuses(tmp_path), "There are 12." in report(tmp_path)) == ({"W1": "DONE"}, True)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), RuntimeError("unexpected")], ids=repr)
def test_leaving_waits_for_a_verdict_that_is_not_yet_saved(run, tmp_path, error):
    store, gate = FailingStore(), asyncio.Event()

    async def scenario():
        async with Engine(tmp_path, gated(gate), store=store) as engine:
            await engine.spawn(Spawn("W1", "Go.", report_to="host"))
            store.updates = [error] * 10
            gate.set()
            await engine.mailbox.recv("host")

    run(scenario())
    assert store.read().find("W1").status == "DONE"


def test_an_unsaved_verdict_outlasts_a_table_that_is_moved_aside(run, tmp_path, alerts):
    table, aside, gate = tmp_path / "registry.tsv", tmp_path / "aside", asyncio.Event()

    async def scenario():
        async with Engine(tmp_path, gated(gate)) as engine:
            await engine.spawn(Spawn("W1", "Go.", report_to="host"))
            table.rename(aside)
            table.mkdir()
            gate.set()
            await engine.mailbox.recv("host")
            table.rmdir()
            await Watchdog(engine).tick()
            aside.rename(table)

    run(scenario())
    assert statuses(tmp_path) == {"W1": "DONE"}


@pytest.mark.parametrize("damage", [lambda line: "", lambda line: line.replace("\tproc", '\t"proc')])
def test_a_row_that_is_lost_under_a_worker_raises_one_alert(run, tmp_path, alerts, damage):
    table = tmp_path / "registry.tsv"

    async def scenario():
        async with Engine(tmp_path, gated(asyncio.Event())) as engine:
            await engine.spawn(Spawn("W1", "Go."))
            table.write_text(damage(table.read_text()))
            for _ in range(2):
                await Watchdog(engine).tick()
            with pytest.raises(Refusal, match="still at work"):
                await engine.spawn(Spawn("w1", "Go."))

    run(scenario())
    assert alerts.count("W1 is at work, but its row has vanished") == 1


@pytest.mark.parametrize("part", ["reads", "updates", "clock"])
def test_the_watchdog_outlives_an_unexpected_error(run, tmp_path, alerts, part):
    store, failures = FailingStore(), []

    def clock():
        if failures:
            raise failures.pop()
        return 2 * 10**12

    async def scenario():
        async with Engine(tmp_path, store=store, clock=clock) as engine:
            await engine.spawn(Spawn("W1", "Go.", report_to="host"))
            getattr(store, part, failures).append(RuntimeError("unexpected"))
            Watchdog(engine, interval_ms=1, grace_ms=0, max_retries=0).start()
            await engine.mailbox.recv("host")

    run(scenario())
    assert (store.read().find("W1").get("fail"), alerts.count("unexpected")) == (
        "no-deliverable,-and-no-retry-is-left",
        1,
    )


def test_a_receipt_for_a_wid_reaches_that_worker(run, tmp_path):
    turns = asyncio.Queue()

    async def agent(session, text):
        turns.put_nowait((session.wid, text[:14]))

    async def scenario():
        async with Engine(tmp_path, agent) as engine:
            await engine.spawn(Spawn("boss", "Lead."))
            await engine.spawn(Spawn("W1", "Go.", report_to="boss"))
            return [await turns.get() for _ in range(3)]

    assert run(scenario())[-1] == ("boss", "WORKER_W1_DONE")


def test_a_later_turn_whose_own_work_is_cancelled_does_not_end_the_driver(run, tmp_path):
    turns = asyncio.Queue()

    async def agent(session, text):
        turns.put_nowait(text)
        if text == "one":
            raise asyncio.CancelledError

    async def scenario():
        async with Engine(tmp_path, agent) as engine:
            session = await engine.spawn(Spawn("W1", "Go."))
            for content in "one", "two":
                engine.send(session.id, content)
            return [await turns.get() for _ in range(3)]

    assert run(scenario()) == ["Go.", "one", "two"]


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (Spawn("W1", "x" * 1_000_001), "1000000"),
        (Spawn("W1", " \n"), "blank"),
        (Spawn("W1", "Go.", title="x" * 4097), "4096"),
        (Spawn("W1", "Go.\n" * 99 + "\ud83d"), "surrogate"),
    ],
    ids=["long", "blank", "long-title", "surrogate"],
)
def test_the_direct_forms_have_the_limits_of_the_tools(run, tmp_path, task, cause):
    engine = Engine(tmp_path, answer)
    with pytest.raises(Refusal, match=cause):
        run(engine.spawn(task))
    with pytest.raises(Refusal, match="1000000"):
        engine.send("host", "x" * 1_000_001)
    assert os.listdir(tmp_path) == []


async def one_worker(folder, **task):
    async with Engine(folder, answer) as engine:
        await engine.spawn(Spawn("W1", "Count the files.\nThe password is swordfish.", report_to="host", **task))
        return await engine.mailbox.recv("host")


def test_nothing_in_a_folder_that_the_user_made_is_open_to_others(run, tmp_path):
    tmp_path.chmod(0o755)
    umask = os.umask(0o022)
    try:
        run(one_worker(tmp_path))
    finally:
        os.umask(umask)
    assert [path.name for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == [".gitignore"]
    assert "password" not in (tmp_path / "registry.tsv").read_text()


@pytest.mark.needs("git")
@pytest.mark.parametrize(("folder", "ignored"), [("run", None), (".", None), (".", "*.pyc")])
def test_git_sees_the_users_files_and_none_of_the_engines(run, tmp_path, folder, ignored):
    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    git("init")
    (tmp_path / "mine.py").touch()
    if ignored:
        (tmp_path / ".gitignore").write_text(ignored)
        (tmp_path / "mine.pyc").touch()
    run(one_worker(tmp_path / folder))
    git("add", "-A")
    git("clean", "-fd")
    assert set(git("ls-files").split()) == {"mine.py", *([".gitignore"] if ignored else [])}
    assert statuses(tmp_path / folder) == {"W1": "DONE"}


@pytest.mark.parametrize(("title", "name"), [("a\u0378b\ufffe", "W1-ab-a0.md"), ("新😀", "W1-untitled-a0.md")])
def test_a_title_that_the_file_system_refuses_does_not_fail_the_task(run, tmp_path, monkeypatch, title, name):
    def open_ascii(path, *rest, real=os.open, **options):
        if not os.path.basename(path).isascii():
            raise OSError(errno.EILSEQ, "Illegal byte sequence")  # as APFS does for what it does not know
        return real(path, *rest, **options)

    monkeypatch.setattr(os, "open", open_ascii)
    assert f"WORKER_W1_DONE OK (report: results/{name})" in run(one_worker(tmp_path, title=title)).content


def test_two_engines_that_would_fail_each_others_workers_are_refused(run, tmp_path):
    async def scenario():
        async with Engine(tmp_path), Engine(tmp_path, host="other"):
            with pytest.raises(Refusal, match="its own host"):
                await Engine(tmp_path).__aenter__()
        return await one_worker(tmp_path)

    assert run(scenario()).content.startswith("WORKER_W1_DONE")
