"""The workers of one host: it starts them, and sees that each gets exactly one verdict."""

import asyncio
import logging
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Self

from muster.core.edits import after_event, is_terminal
from muster.core.engine import receipts, rows
from muster.core.engine.arguments import Send, Spawn, Stop, checked
from muster.core.engine.sessions import Session, Sessions
from muster.core.lock.liveness import Liveness
from muster.core.refusal import Code, Refusal
from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.ownership import Process
from muster.core.registry.revisions import Result, Revision
from muster.core.registry.row import Row
from muster.core.registry.text import is_word, well_formed
from muster.runtime import ledger, processes
from muster.runtime.background import Background
from muster.runtime.clock import wall_clock
from muster.runtime.engine.drivers import Agent, Drivers
from muster.runtime.engine.mailbox import DEFAULT_CAP, Mailbox, Message
from muster.runtime.engine.recovery import recover
from muster.runtime.engine.reports import Reporter
from muster.runtime.files import hide_from_git
from muster.runtime.ledger import Ledger
from muster.runtime.logs import Log, one_line
from muster.runtime.store import FileStore, Store

SHUTDOWN_PATIENCE = 3.0

_logger = logging.getLogger("muster.engine")
_open_engines: weakref.WeakValueDictionary[object, "Engine"] = weakref.WeakValueDictionary()


@dataclass(slots=True)
class Attempt:
    """One try at a task, held until its verdict. While it `is_attended`, a verdict is sure to come."""

    task: Spawn
    row: Row
    is_attended: bool
    is_decided: bool = False
    report: str = ""
    last_alert: str = ""


class Engine:
    """Keeps `registry.tsv` and `results/` in `folder`. Without an `agent`, it only registers workers.

    Use it as `async with Engine(…) as engine`, from one event loop.
    """

    def __init__(
        self,
        folder: str | Path,
        agent: Agent | None = None,
        *,
        store: Store | None = None,
        host: str | None = "host",
        prefix: str = "session-",
        mailbox_cap: int | None = DEFAULT_CAP,
        hold_outcomes: bool = True,
        alerts_log: str | Path | None = None,
        process: Process | None = None,
        clock: Callable[[], int] = wall_clock,
        liveness: Callable[[Process], Liveness] = processes.liveness,
    ) -> None:
        for address in host or "", prefix:
            if not is_word(address):
                raise Refusal(Code.BAD_VALUE, f"{address!r} goes into rows as an address, so it cannot hold whitespace")
        if store is None:
            Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
            store = FileStore(Path(folder, "registry.tsv").absolute(), mode=0o600)
        self.agent = agent
        self.clock = clock
        self.liveness = liveness
        self.me = rows.Identity(process or processes.this_process(), host)
        self.sessions = Sessions(prefix)
        self.mailbox = Mailbox(mailbox_cap)
        self.background = Background()
        self.ledger = Ledger(store, self.background, self.alert, self.dismiss)
        self.reporter = Reporter(Path(folder, "results").absolute(), self.sessions, self.mailbox)
        self.drivers = Drivers(self.mailbox, self.stop_driver, self.alert)
        self.attempts: dict[str, Attempt] = {}  # by session id
        self.inherited: set[str] = set()
        self.is_released = False
        self._alerts = Log(alerts_log)
        self._table = store.path.resolve() if isinstance(store, FileStore) else store
        self._holds_outcomes = hold_outcomes
        self._held: dict[str, tuple[Attempt, str, str | None]] = {}  # by wid
        self._live_wids: set[str] = set()
        self._retry: asyncio.TimerHandle | None = None
        if host:
            self.sessions.add(Session(host))

    async def __aenter__(self) -> Self:
        rival = _open_engines.get((self._table, self.me))
        if rival and not rival.is_released:  # each would take the other's rows for its own, and fail them
            raise Refusal(Code.BAD_VALUE, f"an engine for {self.me.host!r} has this table open; give each its own host")
        _open_engines[self._table, self.me] = self
        folder = self.reporter.results.parent
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            hide_from_git(folder, "/registry.tsv*", "/results/")
        except OSError as error:
            self.alert(f"{folder} could not be hidden from git: {error}")
        await self.load()
        await recover(self)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.shutdown()

    async def load(self) -> None:
        """Makes the sessions of earlier runs addressable again. It writes nothing."""
        table, liveness = await self.ledger.load(), cache(self.liveness)
        if foreign := foreign_format(table):
            raise Refusal(Code.NOT_A_TABLE, f"the engine's table cannot be used: {foreign}")
        self.sessions.reserve(table)
        for row in rows.adoptable(table, self.me, self.sessions, lambda owner: liveness(owner) == "alive"):
            self.sessions.add(rows.session_of(row))
            self.inherited.add(row.wid)

    async def spawn(self, task: Spawn) -> Session:
        """Returns once the row is saved, or owed. The brief turn runs in the background."""
        if self.is_released:
            raise Refusal(Code.RELEASED, "registry released")
        task = checked(task)
        if task.wid.lower() in self._live_wids:
            raise Refusal(Code.WID_TAKEN, f"wid {task.wid!r} belongs to a worker that is still at work")
        session_id, is_driven = self.sessions.new_id(), self.agent is not None
        row = rows.new_row(task, session_id, is_driven, self.me, self.clock())
        attempt = self.attempts[session_id] = Attempt(task, row, is_attended=True)
        return await self.background.start(self._admit(session_id, attempt, self.ledger.commit(Revision(row))))

    def send(self, target: str, content: str, sender: str = "") -> Session:
        checked(Send(target, content))
        session = self.sessions.resolve(target)
        self.mailbox.send(session.id, Message(content, sender))
        return session

    async def stop(self, wid: str, reason: str = "") -> Row:
        """Calls off a task. Its session stays addressable."""
        checked(Stop(wid, reason))
        row = (await self.ledger.read()).find(wid)
        if not (row and self.me.owns(row)):
            raise Refusal(Code.NOT_FOUND, f"this engine has no worker {wid!r}")
        return await self.background.start(self._stop(row, reason))

    def stop_driver(self, session_id: str) -> None:
        self._abandon(session_id, "driver-exited: stopped")
        self.drivers.stop(session_id)

    def release_session(self, session_id: str) -> None:
        """Forgets a session, its unread mail and its driver. Its row stays."""
        self._abandon(session_id, "driver-exited: session-gone")
        if unread := self.mailbox.pending(session_id):
            self.alert(f"{session_id} was released with {unread} message(s) unread")
        self.mailbox.purge(session_id)
        self.drivers.stop(session_id)
        self.sessions.remove(session_id)

    async def shutdown(self, patience: float = 10.0) -> None:
        """Fails the rows that are still RUNNING, stops every driver and releases the mailbox.

        What cannot be written is tried again for up to `patience` seconds.
        """
        deadline = time.monotonic() + patience
        self.is_released = True
        for attempt in self.attempts.values():
            attempt.is_decided = True
        self.drivers.stop_all()
        await self.background.finished()
        while self._held and time.monotonic() < deadline:
            await asyncio.sleep(ledger.RETRY_SECONDS / 10)
            await self.background.finished()
        self._holds_outcomes = False
        await self.background.start(self.try_again())
        await self.background.start(self._fail_the_rest())
        while self.ledger.trouble and time.monotonic() < deadline:
            await asyncio.sleep(ledger.RETRY_SECONDS / 10)
        await self.background.finished()
        self.ledger.stop_retrying()
        self.mailbox.release()
        self.attempts.clear()
        if self.ledger.trouble:
            self.alert(f"changes were not saved before shutdown: {self.ledger.trouble}")
        await self.drivers.ended(SHUTDOWN_PATIENCE)

    # For the watchdog and for recovery

    def begin(self, task: Spawn, row: Row) -> Session:
        """Makes the session that a new or respawned row names, and drives it if there is an agent."""
        session = self.sessions.add(rows.worker_session(row.get("sess") or "", task))
        agent = None if self.is_released else self.agent
        attempt = self.attempts[session.id] = Attempt(task, row, is_attended=agent is not None)
        self._live_wids.add(row.wid.lower())
        if agent:
            opening = receipts.opening(task.brief, task.report_to)
            self.drivers.start(agent, session, opening, partial(self._conclude, attempt))
        return session

    def attempt_of(self, row: Row) -> Attempt | None:
        """The attempt that this row names, unless it is another wid's."""
        attempt = self.attempts.get(row.get("sess") or "")
        return attempt if attempt and attempt.row.wid == row.wid else None

    def is_running(self, row: Row) -> bool:
        if attempt := self.attempt_of(row):
            return attempt.is_attended
        return self.sessions.serves(row) and row.tokens["sess"] in self.drivers

    def dismiss(self, row: Row) -> None:
        """Ends this row's attempt with no verdict of its own, and releases its session."""
        self._forget(row)
        if self.sessions.serves(row):
            self.release_session(row.tokens["sess"])

    def announce(self, row: Row, reason: str = "", report: str = "", reply: str = "") -> None:
        try:
            self.reporter.send_receipt(row, reason, report, reply)
        except Refusal as refusal:
            self.alert(f"{row.wid} is {row.status}, but its receipt was not delivered: {refusal}")

    def alert(self, *events: str) -> None:
        self._alerts.write(self.clock(), *events)
        for event in events:
            _logger.warning("%s", one_line(event))

    def alert_once(self, attempt: Attempt, event: str) -> None:
        if attempt.last_alert != event:
            attempt.last_alert = event
            self.alert(event)

    async def try_again(self) -> None:
        """Tries to write the outcomes that are held, and the changes that are owed."""
        if self._retry:
            self._retry.cancel()
        held, self._held, self._retry = self._held, {}, None
        await asyncio.gather(self.ledger.commit(), *(self._report_and_close(*each) for each in held.values()))

    # The lifecycle

    async def _admit(self, session_id: str, attempt: Attempt, saved: asyncio.Future[list[Result]]) -> Session:
        try:
            [result] = await saved
        finally:
            del self.attempts[session_id]
        if isinstance(result, Refusal):
            raise result
        return self.begin(attempt.task, result)

    async def _conclude(self, attempt: Attempt, reply: str, error: str | None) -> None:
        if not attempt.is_decided:
            attempt.is_decided = True
            await self.background.start(self._report_and_close(attempt, reply, error))

    async def _report_and_close(self, attempt: Attempt, reply: str, error: str | None) -> None:
        """The report comes first, so that after a crash at any point recovery reaches the same verdict."""
        wid, write = attempt.row.wid, self.reporter.write_report
        try:
            if not attempt.report:
                attempt.report = await asyncio.to_thread(write, attempt.row, attempt.task.brief, reply, error)
        except Exception as trouble:
            if error is None and self._holds_outcomes:
                return self._hold(attempt, reply, error, f"its report cannot be written: {trouble}")
            self.alert(f"the report of {wid} was not written: {trouble}")
            if attempt.task.report_to or attempt.last_alert:
                error = error or well_formed(f"receipt-not-written: {trouble}")
        [result] = await self._finalize(
            [attempt.row], "finish" if error is None else "fail", error or "", attempt.report, reply
        )
        if isinstance(result, Refusal) and self._holds_outcomes:
            row = (await self.ledger.read()).find(wid)
            if not (row and is_terminal(row.status)):
                return self._hold(attempt, reply, error, str(result))
        return self._end(attempt, result)

    def _hold(self, attempt: Attempt, reply: str, error: str | None, cause: str) -> None:
        self.alert_once(attempt, f"the outcome of {attempt.row.wid} waits in memory: {cause}")
        if self.attempt_of(attempt.row):
            self._held[attempt.row.wid] = attempt, reply, error
            loop = asyncio.get_running_loop()
            self._retry = self._retry or loop.call_later(
                ledger.RETRY_SECONDS, lambda: self.background.start(self.try_again())
            )

    def _abandon(self, session_id: str, reason: str) -> None:
        attempt = self.attempts.get(session_id)
        if attempt and attempt.is_attended and not attempt.is_decided and not self.is_released:
            attempt.is_decided = True
            self.background.start(self._close(attempt, "fail", reason))

    async def _close(self, attempt: Attempt, event: str, reason: str) -> None:
        [result] = await self._finalize([attempt.row], event, reason)
        self._end(attempt, result)

    def _end(self, attempt: Attempt, result: Result) -> None:
        self._forget(attempt.row)
        if isinstance(result, Refusal):
            self.alert(f"a verdict on {attempt.row.wid} was dropped: {result}")

    async def _stop(self, row: Row, reason: str) -> Row:
        [result] = await self._finalize([row], "stop", reason)
        if isinstance(result, Refusal):
            raise result
        self._forget(row)
        if self.sessions.serves(row):
            self.drivers.stop(row.tokens["sess"])
        return result

    def _forget(self, row: Row) -> None:
        if self.attempt_of(row):
            self.attempts.pop(row.tokens["sess"]).is_decided = True
            self._held.pop(row.wid, None)
            self._live_wids.discard(row.wid.lower())

    async def _fail_the_rest(self) -> None:
        await self._finalize(self.me.running_in(await self.ledger.read()), "fail", "registry-shutdown")

    async def _finalize(
        self, judged: list[Row], event: str, reason: str, report: str = "", reply: str = ""
    ) -> list[Result]:
        """Only the verdict that takes effect is announced."""
        close = partial(after_event, event=event, now=self.clock(), reason=reason)
        results = await self.ledger.commit(*(Revision(row, close) for row in judged))
        for result in results:
            if isinstance(result, Row):
                self.announce(result, reason, report, reply)
        return results
