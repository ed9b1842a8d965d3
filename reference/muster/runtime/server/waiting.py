"""Waits for workers. A worker has finished when its row has the verdict, and it has no turn left."""

import asyncio
from collections.abc import Sequence

from muster.core.registry.row import Status
from muster.core.server import delegation
from muster.core.server import messages as s
from muster.runtime.dispatcher import Dispatcher
from muster.runtime.server.callers import Caller, Waits
from muster.runtime.server.host import ProcessHost
from muster.runtime.server.roster import Roster, View


class Waiting:
    def __init__(self, dispatcher: Dispatcher, host: ProcessHost, roster: Roster, waits: Waits) -> None:
        self._dispatcher, self._host, self._roster, self._waits = dispatcher, host, roster, waits

    async def watch(self, wanted: s.Watch, caller: Caller) -> s.Progress:
        """Answers at the first news. For workers that this server has in memory, it reads no file."""
        wids, loop = list(dict.fromkeys(wanted.wids)), asyncio.get_running_loop()
        if caller.session:
            delegation.require_may_wait(caller.session.wid, caller.session.ancestors, wids)
            if wanted.wait_seconds:
                self._host.turns.lend_place(caller.session, wids)
        deadline = loop.time() + wanted.wait_seconds
        while True:
            others = [wid for wid in wids if wid not in self._host.by_wid]
            version = self._roster.table_version() if others else None
            unfinished_others = await self._unfinished_in_table(others)

            def is_news(progress: s.Progress) -> bool:
                has_new_plan = any(plan.approval_id not in wanted.approval_ids for plan in progress.approvals)
                return has_new_plan or len(progress.unfinished) < len(wids)

            def may_be_news(unfinished: set[str] = unfinished_others, seen: object = version) -> bool:
                has_table_changed = bool(unfinished) and self._roster.table_version() != seen
                return has_table_changed or is_news(self._progress(wids, unfinished))

            await self._waits.until(caller, may_be_news, deadline - loop.time())
            progress = self._progress(wids, unfinished_others)
            if is_news(progress) or loop.time() >= deadline or self._waits.is_closed:
                return progress

    async def wait(self, wanted: s.Wait, caller: Caller) -> s.Waited:
        wids, loop = list(dict.fromkeys(wanted.wids)), asyncio.get_running_loop()
        deadline, progress = loop.time() + wanted.timeout_seconds, s.Progress(unfinished=wids, approvals=[])
        while True:
            known, seconds = [plan.approval_id for plan in progress.approvals], max(0, deadline - loop.time())
            progress = await self.watch(s.Watch(progress.unfinished, known, seconds), caller)
            is_time_up = loop.time() >= deadline or self._waits.is_closed
            if is_time_up or not progress.unfinished:
                waited = await asyncio.to_thread(_results, await self._roster.view(), wids)
                if is_time_up or not waited.unfinished:
                    break
                progress = s.Progress(unfinished=waited.unfinished, approvals=[])  # one has been given another turn
                await self._waits.next_news(caller, deadline - loop.time())
        if caller.session and not caller.has_left():
            self._host.turns.collect(caller.session, [wid for wid in wids if wid not in waited.unfinished])
        return waited

    async def _unfinished_in_table(self, wids: Sequence[str]) -> set[str]:
        if not wids:
            return set()
        view = await self._roster.view()
        return {row.wid for row in await asyncio.to_thread(view.rows_named, wids) if not view.is_finished(row)}

    def _progress(self, wids: Sequence[str], unfinished_others: set[str]) -> s.Progress:
        unfinished, plans = [], []
        for wid in wids:
            session = self._host.by_wid.get(wid)
            if (session.has_turn or wid in self._dispatcher.spawned) if session else wid in unfinished_others:
                unfinished.append(wid)
            if session and session.plan:
                plans.append(session.plan)
        return s.Progress(unfinished=unfinished, approvals=plans)


def _results(view: View, wids: Sequence[str]) -> s.Waited:
    rows = view.rows_named(wids)
    unfinished = [row.wid for row in rows if not view.is_finished(row)]
    all_done = not unfinished and all(row.status is Status.DONE for row in rows)
    return s.Waited(all_done=all_done, timed_out=bool(unfinished), unfinished=unfinished, workers=view.details(rows))
