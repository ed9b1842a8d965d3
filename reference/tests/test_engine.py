"""What the cases cannot see through an adapter: cancellation, timers, costs and memory."""

import asyncio
import contextvars
import gc
import os
import subprocess
import sys
import weakref
from itertools import pairwise

import jsonschema
import pytest

from muster.core.refusal import Refusal
from muster.core.registry.ownership import Process
from muster.core.registry.revisions import Revision
from muster.core.registry.row import Row, Status
from muster.core.registry.table import Table
from muster.runtime import ledger
from muster.runtime.background import Background
from muster.runtime.engine import Engine, Mailbox, Message, Spawn, Tools, Watchdog
from muster.runtime.store import MemoryStore


class WatchedStore(MemoryStore):
    def __init__(self, table=None):
        super().__init__(table)
        self.error = None
        self.writes = 0

    def update(self, change):
        if self.error:
            raise self.error
        self.writes += 1
        return super().update(change)


async def echo(session, text):
    return text


async def never(session, text):
    await asyncio.Event().wait()


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield lambda work: runner.run(asyncio.wait_for(work, 30))


@pytest.fixture
def store():
    return WatchedStore()


def verdicts(store):
    return {row.wid: (row.status, row.get("fail")) for row in store.read().rows}


@pytest.mark.parametrize(("example", "runs"), [(0, 2), (1, 1)])
def test_the_documented_examples_print_what_the_page_says(examples, tmp_path, example, runs):
    program, printed = (examples("docs/engine.md", language)[example] for language in ("python", "text"))
    (folder := tmp_path / "我的 folder").mkdir()
    options = {"cwd": folder, "capture_output": True, "encoding": "utf-8", "check": True}
    finished = [subprocess.run([sys.executable, "-X", "utf8", "-c", program], **options) for _ in range(runs)]
    assert "".join(each.stdout + each.stderr for each in finished) == printed


def test_a_message_that_meets_an_abort_is_not_lost(run):
    async def scenario():
        mailbox = Mailbox()
        wait = asyncio.create_task(mailbox.recv("a"))
        await asyncio.sleep(0)
        mailbox.send("a", Message("one"))
        mailbox.send("a", Message("two"))
        wait.cancel()
        await asyncio.gather(wait, return_exceptions=True)
        return mailbox.poll("a")

    assert run(scenario()) == [Message("one"), Message("two")]


def test_a_spawn_whose_caller_gives_up_is_still_driven(run, tmp_path, store):
    async def scenario():
        async with Engine(tmp_path, echo, store=store) as engine:
            caller = asyncio.create_task(engine.spawn(Spawn("W1", "Go.", report_to="host")))
            await asyncio.sleep(0)
            caller.cancel()
            return await engine.mailbox.recv("host")

    assert run(scenario()).content.startswith("WORKER_W1_DONE")


def test_a_spawn_that_races_shutdown_leaves_no_running_row(run, tmp_path, store):
    engine = Engine(tmp_path, never, store=store)

    async def scenario():
        await asyncio.gather(engine.spawn(Spawn("W1", "Go.")), engine.shutdown())

    run(scenario())
    assert verdicts(store) == {"W1": ("FAILED", "registry-shutdown")}


def test_an_agent_that_swallows_its_cancellation_gets_no_further_turn(run, tmp_path, store):
    turns = asyncio.Queue()

    async def stubborn(session, text):
        turns.put_nowait(text)
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return "Finished anyway."

    async def scenario():
        async with Engine(tmp_path, stubborn, store=store) as engine:
            session = await engine.spawn(Spawn("W1", "Go."))
            await turns.get()
            engine.send(session.id, "More.")
            engine.stop_driver(session.id)

    run(scenario())
    assert turns.empty()
    assert verdicts(store) == {"W1": ("FAILED", "driver-exited:-stopped")}


@pytest.mark.parametrize(
    ("outcome", "status", "reason"),
    [
        (TimeoutError(), "FAILED", "TimeoutError"),
        (ValueError("half \ud83d"), "FAILED", "half-?"),
        (asyncio.CancelledError(), "FAILED", "CancelledError"),
        ({"text": "not a string"}, "FAILED", "'dict'-object-has-no-attribute-'encode'"),
        ("half \ud83d", "DONE", None),
    ],
    ids=["no-message", "surrogate-in-error", "cancelled", "wrong-type", "surrogate-in-answer"],
)
def test_whatever_an_agent_does_gives_a_verdict_and_a_receipt(run, tmp_path, store, outcome, status, reason):
    async def agent(session, text):
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    async def scenario():
        async with Engine(tmp_path, agent, store=store) as engine:
            await engine.spawn(Spawn("W1", "Go.", report_to="host"))
            return await engine.mailbox.recv("host")

    assert run(scenario()).content.startswith(f"WORKER_W1_{status}")
    assert verdicts(store) == {"W1": (status, reason)}


def test_a_failed_write_warns_once_and_is_retried_unasked(run, tmp_path, store, caplog):
    store.error = OSError("the disk is full")

    async def scenario():
        async with Engine(tmp_path, echo, store=store, retry_ms=0) as engine:
            await engine.spawn(Spawn("W1", "Go.", report_to="host"))
            await engine.mailbox.recv("host")
            assert verdicts(store) == {}
            store.error = None
            while "registry" in await Tools(engine).call("worker_status", {}):
                await engine.idle()
            assert verdicts(store) == {"W1": ("DONE", None)}

    run(scenario())
    assert caplog.text.count("the disk is full") == 1


def test_a_change_that_may_not_be_kept_fails_alone(run, store):
    async def scenario():
        book = ledger.Ledger(store, Background(), print, print)
        store.error = OSError("the disk is full")
        kept, dropped = (Revision(Row(wid, "now", Status.RUNNING, "")) for wid in ("kept", "dropped"))
        outcomes = await asyncio.gather(book.commit(dropped, keep=False), book.commit(kept), return_exceptions=True)
        assert outcomes == [store.error, [kept.judged]]
        store.error = None
        await book.commit()

    run(scenario())
    assert list(verdicts(store)) == ["kept"]


def test_a_file_that_is_no_table_is_refused_at_start(run, tmp_path):
    (tmp_path / "registry.tsv").write_bytes("W1\tnow\tRUNNING\tsess=session-0\n".encode("utf-16"))
    with pytest.raises(Refusal, match="UTF-16"):
        run(Engine(tmp_path).load())


def test_the_environment_turns_recovery_on(run, tmp_path, monkeypatch):
    store = MemoryStore(Table(b"W1\tnow\tRUNNING\tproc=9000002 report_to=host\n"))
    monkeypatch.setenv("CELESTEA_WORKER_RECOVER", "1")

    async def scenario():
        async with Engine(tmp_path, store=store, alerts_log=tmp_path / "alerts.log") as engine:
            return engine.mailbox.poll("host")

    [receipt] = run(scenario())
    assert receipt.content.startswith("WORKER_W1_FAILED ERR")
    assert "worker_recovered W1 FAILED" in (tmp_path / "alerts.log").read_text()


def test_a_mounted_watchdog_runs_by_itself(run, tmp_path, store):
    async def scenario():
        async with Engine(tmp_path, store=store) as engine:
            watchdog = Watchdog(engine, interval_ms=1, grace_ms=0, max_retries=0)
            watchdog.start()
            for wid in "W1", "W2":
                await engine.spawn(Spawn(wid, "Go.", report_to="host"))
                assert (await engine.mailbox.recv("host")).content.startswith(f"WORKER_{wid}_FAILED ERR no deliverable")
            watchdog.stop()

    run(scenario())


def test_a_worry_is_told_once(run, tmp_path, caplog):
    store = MemoryStore(Table(b"W1\tyesterday\tRUNNING\tproc=7\n"))
    watchdog = Watchdog(Engine(tmp_path, store=store, process=Process(7)))
    for _ in range(3):
        run(watchdog.tick())
    assert caplog.messages == ["W1 age-unknown: alert its stamp is unreadable or in the future"]


def test_a_round_lists_once_and_writes_once(run, tmp_path, monkeypatch):
    (tmp_path / "results").mkdir()
    for n in range(0, 300, 2):
        (tmp_path / f"results/W{n}-x.md").write_text("Done.")
    store = WatchedStore(Table(b"".join(b"W%d\t2026-01-01_00:00:00Z\tRUNNING\tproc=7\n" % n for n in range(300))))
    listings, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listings.append(folder) or listdir(folder))
    run(Watchdog(Engine(tmp_path, store=store, process=Process(7), clock=lambda: 2 * 10**12)).tick())
    assert (len(listings), store.writes) == (1, 1)
    assert [row.status for row in store.read().rows] == ["DONE", "FAILED"] * 150


@pytest.mark.parametrize("agent", [echo, never])
def test_a_released_worker_leaves_nothing_but_its_row(run, tmp_path, store, agent, caplog):
    caplog.set_level("ERROR", "muster.engine")  # pytest would keep each warning of unread mail
    engine = Engine(tmp_path, agent, store=store)

    async def cycles(name):
        tasks = [Spawn(f"{name}{n}", "Go.", workspace=f"/{name}/{n}") for n in range(500)]
        for session in await asyncio.gather(*map(engine.spawn, tasks)):
            engine.send(session.id, "More.")
            engine.release_session(session.id)
        await engine.idle()

    def blocks_after(name):
        run(cycles(name))
        gc.collect()
        return sys.getallocatedblocks()

    sizes = [blocks_after(name) for name in "ABCD"]
    # A leak adds a block for each of 500 workers in every cycle. What a pool's thread still holds comes and goes.
    assert min(after - before for before, after in pairwise(sizes)) < 250
    assert len(store.read().rows) == 2000
    assert store.writes < 400  # for 4,000 changes; how many share each depends on the load


def test_tools_do_not_keep_their_engine(run, tmp_path):
    engine = Engine(tmp_path)
    tools, seen = Tools(engine), weakref.ref(engine)
    del engine
    gc.collect()
    assert seen() is None
    assert run(tools.call("worker_status", {})) == {"ok": False, "step": "registry", "error": "registry released"}


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("spawn_worker", None, "object"),
        ("spawn_worker", '{"wid": "W1"}', "object"),
        ("spawn_worker", {"wid": "W1", "brief": "x" * 1_000_001}, "1000000"),
        ("spawn_worker", {"wid": "任务", "brief": "Go."}, "ASCII"),
        ("spawn_worker", {"wid": "W1", "brief": "Go.", "\ud83d": "x"}, "surrogate"),
        ("launch", {}, "no tool"),
    ],
    ids=["null", "text", "too-long", "unsafe-wid", "surrogate-in-name", "unknown-tool"],
)
def test_a_refusal_names_its_cause(run, tmp_path, store, name, given, cause):
    engine = Engine(tmp_path, echo, store=store)
    result = run(Tools(engine).call(name, given))
    assert (result["ok"], result["step"], store.writes) == (False, "validate", 0)
    assert cause in result["error"]


def test_the_tools_schemas_accept_and_refuse_as_the_tools_do():
    schemas = {tool["name"]: jsonschema.Draft202012Validator(tool["schema"]) for tool in Tools.describe()}
    assert schemas["spawn_worker"].is_valid({"wid": "W1", "brief": "Go.", "title": None})
    assert not schemas["spawn_worker"].is_valid({"wid": "W1", "brief": "Go.", "reportTo": "host"})
    assert not schemas["session_send_message"].is_valid({"target": "host", "content": 7})


def test_a_session_keeps_its_agent_and_its_context(run, tmp_path, store):
    seen, name = asyncio.Queue(), contextvars.ContextVar("name")

    async def first(session, text):
        seen.put_nowait(name.get())
        name.set(text)

    async def scenario():
        async with Engine(tmp_path, first, store=store) as engine:
            name.set("the spawner's")
            session = await engine.spawn(Spawn("W1", "Go."))
            engine.agent = never
            name.set("the sender's")
            engine.send(session.id, "More.")
            return await seen.get(), await seen.get()

    assert run(scenario()) == ("the spawner's", "Go.")


def test_an_agent_that_cancels_its_own_task_leaves_no_running_row(run, tmp_path, store):
    async def agent(session, text):
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    async def scenario():
        async with Engine(tmp_path, agent, store=store) as engine:
            await engine.spawn(Spawn("W1", "Go.", report_to="host"))
            await engine.mailbox.recv("host")

    run(scenario())
    assert verdicts(store) == {"W1": ("FAILED", "driver-exited:-stopped")}


def test_an_engine_shows_only_what_is_public(tmp_path):
    assert {name for name in dir(Engine(tmp_path)) if not name.startswith("_")} == {
        *["agent", "mailbox", "sessions", "load", "recover", "shutdown", "idle"],
        *["spawn", "send", "stop", "stop_driver", "release_session"],
    }
