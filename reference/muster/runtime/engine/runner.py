"""Carries out the effects of `muster.core.engine` on asyncio, and hands each result back with the time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

from muster.core.engine import effects
from muster.core.engine.arguments import Spawn
from muster.core.engine.attempts import Workers
from muster.core.engine.engine import EngineMachine
from muster.core.engine.rounds import Recovery, Round
from muster.core.engine.rows import Identity
from muster.core.engine.sessions import Session, Sessions
from muster.core.refusal import Code, Refusal
from muster.core.registry.revisions import Result
from muster.core.registry.row import Row
from muster.core.registry.text import well_formed
from muster.runtime.background import Background, start_task
from muster.runtime.engine.mailbox import Mailbox
from muster.runtime.engine.reports import Reporter
from muster.runtime.ledger import Ledger
from muster.runtime.logs import Log, one_line
from muster.runtime.results import find_deliverables
from muster.runtime.store import Store

Agent = Callable[[Session, str], Awaitable[str | None]]
"""Runs one turn of a session on a text. It returns its last answer, or raises."""

_Turns = asyncio.Queue[effects.RunTurn | None]

_logger = logging.getLogger("muster.engine")


class Runner:
    """Joins the machine to the agent, the ledger and the results folder. `Engine`, `Tools` and `Watchdog` share one."""

    def __init__(
        self,
        me: Identity,
        sessions: Sessions,
        mailbox: Mailbox,
        results: Path,
        store: Store,
        alerts: Log,
        clock: Callable[[], int],
    ) -> None:
        self.agent: Agent | None = None
        self.clock = clock
        self.background = Background()
        self.driver_tasks: set[asyncio.Task[None]] = set()
        self.reporter = Reporter(results, sessions, mailbox)
        self.machine = EngineMachine(me, Workers(sessions, mailbox, self.reporter, self._carry_out))
        self.ledger = Ledger(store, self.background, self.alert, lambda row: self.machine.release_worker(row, clock()))
        self._alerts = alerts
        self._drivers: dict[str, tuple[asyncio.Task[None], _Turns]] = {}  # by session id
        self._timer: asyncio.TimerHandle | None = None

    def alert(self, text: str) -> None:
        self._alerts.write(self.clock(), text)
        _logger.warning("%s", one_line(text))

    def save(self, save: effects.Save) -> Awaitable[list[Result]]:
        """Begins the write at once, and sees it through even if the caller stops waiting (ENG-76)."""
        return self.background.start(self._save(save))

    async def spawn(self, task: Spawn) -> Session:
        session, save = self.machine.spawn(task, self.clock())
        _row_or_raise(await self.save(save))
        return session

    async def stop(self, wid: str, reason: str) -> Row:
        return _row_or_raise(await self.save(self.machine.stop(await self.ledger.read(), wid, reason, self.clock())))

    async def judge(self, judging: Round | Recovery) -> None:
        """Gathers the evidence that a round or recovery asks for, and saves what it decides."""
        table = await self.ledger.read()
        found = await asyncio.to_thread(find_deliverables, self.reporter.results, table, judging.select(table))
        await self.save(judging.decide(found, self.clock()))

    def _carry_out(self, effect: effects.Effect) -> None:
        match effect:
            case effects.RunTurn(session):
                if session.id not in self._drivers:
                    self._start_driver(session.id)
                self._drivers[session.id][1].put_nowait(effect)
            case effects.CancelTurn(session_id):
                task, turns = self._drivers.pop(session_id)
                task.cancel()
                turns.put_nowait(None)  # in case the agent swallows the cancellation
            case effects.WriteReport():
                self.background.start(self._write_report(effect))
            case effects.Save():
                self.save(effect)
            case effects.Deadline(at, then):
                if self._timer:
                    self._timer.cancel()
                self._timer = asyncio.get_running_loop().call_later(
                    (at - self.clock()) / 1000, lambda: then(self.clock())
                )
            case effects.Alert(text):
                self.alert(text)

    def _start_driver(self, session_id: str) -> None:
        """Starts the task that runs all the turns of a session. If that ends by itself, its driver has exited."""
        assert self.agent
        turns: _Turns = asyncio.Queue()
        task = start_task(self._run_turns(self.agent, turns), self.driver_tasks)
        self._drivers[session_id] = task, turns
        task.add_done_callback(lambda _: self.machine.stop_driver(session_id, self.clock()))

    async def _run_turns(self, agent: Agent, turns: _Turns) -> None:
        task = asyncio.current_task()
        while turn := await turns.get():
            try:
                outcome = effects.Outcome(well_formed(await agent(turn.session, turn.text) or ""))
            except (Exception, asyncio.CancelledError) as error:
                if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                    raise  # otherwise it was only some work of the agent's own that was cancelled
                outcome = effects.Outcome(error=well_formed(str(error).strip() or type(error).__name__))
            turn.then(outcome, self.clock())

    async def _write_report(self, report: effects.WriteReport) -> None:
        reply, error = report.outcome.reply, report.outcome.error
        result: str | Exception
        try:
            result = await asyncio.to_thread(self.reporter.write_report, report.row, report.brief, reply, error)
        except Exception as trouble:
            result = trouble
        report.then(result, self.clock())

    async def _save(self, save: effects.Save) -> list[Result]:
        results: list[Result]
        try:
            results = await self.ledger.commit(*(change.revision for change in save.changes))
        except Exception as error:  # the ledger could not even keep the changes, as with no thread to spare (ENG-75)
            results = [Refusal(Code.IO_ERROR, repr(error))] * len(save.changes)
        save.then(results, self.ledger.unsaved.last_seen, self.clock())
        return results


def _row_or_raise(results: list[Result]) -> Row:
    [result] = results
    if isinstance(result, Refusal):
        raise result
    return result
