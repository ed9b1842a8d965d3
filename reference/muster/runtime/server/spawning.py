"""Starts workers. Whatever cannot work is refused before the row is written, so that the wid stays free."""

import asyncio
import os

import msgspec

from muster.core.dispatcher import messages as m
from muster.core.dispatcher import workers
from muster.core.dispatcher.receipts import is_deliverable_to
from muster.core.edits import is_terminal
from muster.core.refusal import Code, Refusal
from muster.core.registry import wids
from muster.core.registry.table import Table
from muster.core.server import delegation, names
from muster.core.server import messages as s
from muster.core.server.receipts import OPERATOR
from muster.core.supervisor.worker import MAX_TEXT_BYTES
from muster.runtime.dispatcher import Dispatcher
from muster.runtime.server.callers import Caller, Waits
from muster.runtime.server.host import ProcessHost
from muster.runtime.server.records import row_of
from muster.runtime.server.reports import Reports

_UNWRITTEN_LIMIT = 100


class Spawning:
    def __init__(
        self, dispatcher: Dispatcher, host: ProcessHost, reports: Reports, waits: Waits, max_depth: int
    ) -> None:
        self._dispatcher, self._host, self._reports, self._waits = dispatcher, host, reports, waits
        self._max_depth = max_depth
        self._picked: set[str] = set()  # the wids that retries under way have chosen

    async def spawn(self, order: s.SpawnOrWait, caller: Caller) -> s.Started:
        wids.require_safe(order.wid)
        if not order.brief:
            base, roots = self._dispatcher.base, self._dispatcher.settings.brief_roots
            brief = await asyncio.to_thread(base.sidecars.read_brief, order.brief_path(str(base.path)), roots)
            order = msgspec.structs.replace(order, brief=brief)
        return await self._start(order, caller, order.wait_seconds)

    async def spawn_or_queue(self, order: s.SpawnWorker, caller: Caller) -> s.Started:
        """Queues a worker that has no place, since an agent's host would not let the call wait for one."""
        wids.require_safe(order.wid)
        return await self._start(order, caller, may_queue=True)

    async def retry(self, request: s.Retry, caller: Caller) -> s.Started:
        """Starts a worker as another was ordered, under a wid like that one's."""
        table, wid = await self._dispatcher.ledger.read(), request.wid
        row = row_of(table, wid)
        if not is_terminal(row.status):
            raise Refusal(Code.BUSY, f"{wid} has not finished, so its task would run twice at once; cancel it first")
        sidecars = await asyncio.to_thread(self._dispatcher.base.sidecars.read, wid)
        if ".brief" not in sidecars:
            raise Refusal(Code.NOT_FOUND, f"the brief of {wid} is no longer stored; spawn it again under a new wid")
        old = workers.remembered(row, sidecars, self._dispatcher.settings)
        order = m.Spawn(
            wid=await self._free_wid(table, wid),
            brief=old.brief,
            title=old.name,
            workspace=old.workspace,
            provider=old.provider,
            model=old.model,
            reasoning_effort=old.effort,
            agent_preset=old.preset,
            report_to=old.recipient if old.recipient in self._host.by_id and not caller.session else None,
            auto_delete=old.auto_delete,
        )
        self._picked.add(order.wid)
        try:
            return await self._start(order, caller, request.wait_seconds)
        finally:
            self._picked.discard(order.wid)

    async def _start(self, order: m.Spawn, caller: Caller, seconds: float = 0, may_queue: bool = False) -> s.Started:
        order, turns = self._completed(order, caller), self._host.turns
        try:
            await self._require_unused(order.wid, will_wait=not turns.has_room(order.wid, caller.lineage))
            await self._waits.until(caller, lambda: turns.has_room(order.wid, caller.lineage), seconds)
            if caller.session and caller.session.stop:
                raise Refusal(Code.BUSY, f"{caller.wid} is being stopped")
            with turns.place_for(order.wid, caller.lineage, may_queue):
                spawned = await self._dispatcher.spawn(order, caller.session_id)
        except Refusal as refusal:
            if refusal.code == Code.WID_TAKEN:
                raise await self._explained(refusal, order.wid) from None
            raise
        session = self._host.by_id.get(spawned.session_id)
        return s.Started(**msgspec.structs.asdict(spawned), wid=order.wid, state=session.state if session else "gone")

    def _completed(self, order: m.Spawn, caller: Caller) -> m.Spawn:
        """Checks an order, and gives it the defaults that come from its caller."""
        delegation.require_depth(caller.lineage, self._max_depth)
        require_room_in_a_frame(order.brief or "")
        if order.workspace and not (os.path.isdir(order.workspace) and os.access(order.workspace, os.X_OK)):
            raise Refusal(Code.BAD_INPUT, f"the workspace {order.workspace[:200]!r} is no folder that can be entered")
        if order.agent_preset:
            self._host.require_preset(order.agent_preset)
        if len(self._reports.unwritten()) >= _UNWRITTEN_LIMIT:
            raise Refusal(Code.DISK_FAILED, "too many results wait in memory for the disk to take their reports")
        if parent := caller.session:
            workspace, preset = order.workspace or parent.workspace, order.agent_preset or parent.preset
            order = msgspec.structs.replace(order, workspace=workspace, agent_preset=preset)
        recipient = caller.session_id if order.report_to is None else order.report_to
        return msgspec.structs.replace(order, report_to=self._recipient(recipient))

    def _recipient(self, report_to: str | None) -> str:
        """Gives the id of the session that `reportTo` means. It may be a wid."""
        if not report_to:
            return OPERATOR
        if session := self._host.session(report_to):
            return session.id
        if is_deliverable_to(report_to):
            return report_to
        raise Refusal(Code.BAD_INPUT, f"reportTo {report_to[:80]!r} is no session id, and no worker of this server")

    async def _require_unused(self, wid: str, will_wait: bool) -> None:
        """Keeps a wid taken even if the table has lost its row (DSP-54). And nobody waits only to be refused."""
        was_spawned = self._was_spawned(wid)
        if was_spawned or will_wait:
            table = await self._dispatcher.ledger.read()
            if was_spawned and table.find(wid) is None:
                raise Refusal(
                    Code.WID_TAKEN, f"a worker {wid!r} was spawned here before, and a wid is never used twice"
                )
            if will_wait:
                await asyncio.to_thread(lambda: wids.TakenWids(table, [wid]).take(wid))

    def _was_spawned(self, wid: str) -> bool:
        return self._dispatcher.base.sidecars.has(wid, ".taskname")

    async def _explained(self, refusal: Refusal, wid: str) -> m.Failed:
        """Says why a wid is taken, and offers another. The dispatcher's own words for that stay first (DSP-56)."""
        table = await self._dispatcher.ledger.read()
        rival = await asyncio.to_thread(lambda: names.rival_of(wid, names.relatives(table, wid)))
        why = names.why_taken(wid, rival, await self._free_wid(table, wid))
        has_fixed_words = isinstance(refusal, m.Failed) and refusal.detail
        return m.Failed("validate", Code.WID_TAKEN, str(refusal) if has_fixed_words else why, detail=why)

    async def _free_wid(self, table: Table, like: str) -> str:
        """Finds a wid that neither the table nor a file that an earlier worker has left stands in the way of."""

        def find_taken() -> list[str]:
            results = self._dispatcher.base.results
            files = os.listdir(results) if results.is_dir() else []
            beginning = names.beginning_of(like)
            return names.relatives(table, like) + [
                name.partition(".")[0] for name in files if name.startswith(beginning)
            ]

        offers = names.alternatives(like, await asyncio.to_thread(find_taken))
        return next(wid for wid in offers if not (wid in self._picked or self._was_spawned(wid)))


def require_room_in_a_frame(text: str) -> None:
    if len(msgspec.json.encode(text)) > MAX_TEXT_BYTES:
        limit = f"a turn's text may have {MAX_TEXT_BYTES:,} bytes at most, written as JSON"
        raise Refusal(Code.TOO_LARGE, f"{limit}; put it in a file, and give the worker its path")
