"""Looks after the own RUNNING rows that no driver will close. The host decides whether to mount it."""

import asyncio
from functools import partial
from pathlib import Path

from muster.core.engine import rows
from muster.core.engine.deliverables import NOTHING
from muster.core.engine.verdicts import Decision, Owner, SessionState, age_of, judge, retry_of
from muster.core.registry.numbers import parse_count
from muster.core.registry.revisions import Revision
from muster.core.registry.row import Row
from muster.runtime.engine.engine import Engine
from muster.runtime.logs import Log
from muster.runtime.results import find_deliverables


class Watchdog:
    def __init__(
        self,
        engine: Engine,
        *,
        interval_ms: int = 30_000,
        grace_ms: int = 600_000,
        max_retries: int = 2,
        watcher_log: str | Path | None = None,
    ) -> None:
        self._engine = engine
        self._interval_ms = interval_ms
        self._grace_ms = grace_ms
        self._max_retries = max_retries
        self._log = Log(watcher_log)
        self._one_round = asyncio.Lock()
        self._last_rules: dict[str, str] = {}
        self._timer: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Runs a round after each interval, until `stop` or the engine's shutdown."""
        self._timer = self._timer or asyncio.create_task(self._repeat())

    def stop(self) -> None:
        """A round in progress still finishes."""
        if self._timer:
            self._timer.cancel()
            self._timer = None

    async def tick(self) -> list[Decision]:
        """Runs one round, and returns what was decided for each row."""
        return await self._engine.background.start(self._round())

    async def _repeat(self) -> None:
        while not self._engine.is_released:
            await asyncio.sleep(self._interval_ms / 1000)
            try:
                await self.tick()
            except Exception as error:  # ENG-55
                self._engine.alert(f"a round of the watchdog failed, and the next will follow as usual: {error!r}")

    async def _round(self) -> list[Decision]:
        async with self._one_round:
            if self._engine.is_released:
                return []
            await self._engine.try_again()
            decisions = await self._carry_out(await self._decide())
            self._record(decisions)
            return decisions

    async def _decide(self) -> list[Decision]:
        engine = self._engine
        live = [each for each in engine.attempts.values() if engine.sessions.serves(each.row)]
        table = await engine.ledger.read()
        own = engine.me.running_in(table)
        running = {row.wid for row in own}
        for attempt in live:
            if attempt.row.wid not in running and not attempt.is_decided:
                engine.alert_once(attempt, f"{attempt.row.wid} is at work, but its row has vanished or was changed")
        # Life is read before the folder: a worker that ends in between has left its report by then.
        ended = {row.wid for row in own if not engine.is_running(row)}
        with_brief = {row.wid for row in own if engine.attempt_of(row)}
        found = await asyncio.to_thread(find_deliverables, engine.reporter.results, table, ended)
        now, has_agent = engine.clock(), engine.agent is not None

        def decide(row: Row) -> Decision:
            owner: Owner = "other" if row.wid in table.repeated_wids else "own"
            session: SessionState = "ended" if row.wid in ended else "running"
            deliverable = found.get(row.wid, NOTHING)
            age = age_of(row, now, self._grace_ms)
            retry = retry_of(parse_count(row.get("retries")), self._max_retries, row.wid in with_brief, has_agent)
            return Decision(row, judge(owner, session, deliverable.outcome, age, retry, recovering=False), deliverable)

        return list(map(decide, own))

    async def _carry_out(self, decisions: list[Decision]) -> list[Decision]:
        """Saves all the changes in one write. Returns the decisions that still hold."""
        engine, now = self._engine, self._engine.clock()
        actions = [decision for decision in decisions if decision.is_change]
        results = await engine.ledger.commit(*(self._revision(action, now) for action in actions))
        overtaken = set()
        for action, result in zip(actions, results, strict=True):
            if not isinstance(result, Row):
                overtaken.add(action.row.wid)
                continue
            attempt = engine.attempt_of(action.row)
            engine.dismiss(action.row)
            if action.is_verdict:
                engine.announce(result, action.reason, action.deliverable.name)
            elif attempt:
                engine.begin(attempt.task, result)
        return [decision for decision in decisions if decision.row.wid not in overtaken]

    def _revision(self, action: Decision, now: int) -> Revision:
        if action.is_verdict:
            return Revision(action.row, partial(action.close, now=now))
        return Revision(action.row, partial(rows.respawned, session_id=self._engine.sessions.new_id(), now=now))

    def _record(self, decisions: list[Decision]) -> None:
        """A row that is left alone for the same reason as in the last round is not news."""
        before = self._last_rules
        self._last_rules = {each.row.wid: each.rule.name for each in decisions if each.rule.then != "retry"}
        news = [each for each in decisions if before.get(each.row.wid) != each.rule.name]
        self._log.write(self._engine.clock(), *map(str, news))
        self._engine.alert(*(str(each) for each in news if each.rule.then == "fail" or each.needs_a_person))
