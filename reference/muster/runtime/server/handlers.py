"""Answers the operator's routes."""

import asyncio
import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from muster.core.dispatcher import api, targets
from muster.core.dispatcher import messages as m
from muster.core.dispatcher.receipts import is_deliverable_to
from muster.core.refusal import Code, Refusal
from muster.core.registry import wids
from muster.core.server.receipts import OPERATOR
from muster.core.supervisor.worker import MAX_TEXT_BYTES
from muster.runtime.dispatcher import Dispatcher
from muster.runtime.dispatcher.http import Handler
from muster.runtime.server import routes
from muster.runtime.server.host import CANCELLED, DELETED, ProcessHost
from muster.runtime.server.receipts import read_receipts
from muster.runtime.server.reports import Reports
from muster.runtime.supervisor import WorkerHandle

_OUTPUT_BYTES = 1 << 18
_UNWRITTEN_LIMIT = 100


class Handlers:
    def __init__(self, dispatcher: Dispatcher, host: ProcessHost, reports: Reports) -> None:
        self._dispatcher, self._host, self._reports = dispatcher, host, reports

    def by_route(self) -> dict[api.Route, Handler]:
        return {
            routes.SPAWN: self._spawn,
            routes.WORKERS: self._workers,
            routes.DELETE: self._delete,
            routes.MESSAGE: self._message,
            routes.APPROVE: self._approve,
            routes.REJECT: self._reject,
            routes.CANCEL: self._cancel,
            routes.RECEIPTS: self._receipts,
            routes.OUTPUT: self._output,
        }

    async def _spawn(self, order: routes.Spawn) -> m.Spawned:
        """Refuses whatever cannot work before the row is written, so that the wid stays free."""
        wids.require_safe(order.wid)
        brief = order.brief or await asyncio.to_thread(self._brief_in_file, order)
        _require_room_in_a_frame(brief)
        if order.workspace and not (os.path.isdir(order.workspace) and os.access(order.workspace, os.X_OK)):
            raise Refusal(Code.BAD_INPUT, f"the workspace {order.workspace[:200]!r} is no folder that can be entered")
        if order.agent_preset:
            self._host.require_preset(order.agent_preset)
        await self._require_no_lost_row(order.wid)
        if len(self._reports.unwritten()) >= _UNWRITTEN_LIMIT:
            raise Refusal(Code.DISK_FAILED, "too many results wait in memory for the disk to take their reports")
        order = msgspec.structs.replace(order, brief=brief, report_to=self._recipient(order.report_to))
        with self._host.place_for(order.wid):
            return await self._dispatcher.spawn(order)

    def _brief_in_file(self, order: routes.Spawn) -> str:
        base = self._dispatcher.base
        return base.sidecars.read_brief(order.brief_path(str(base.path)), None)

    def _recipient(self, report_to: str | None) -> str:
        """Gives the id of the session that `reportTo` means. It may be a wid."""
        if not report_to:
            return OPERATOR
        if session := self._host.by_wid.get(report_to):
            return session.id
        if is_deliverable_to(report_to):
            return report_to
        raise Refusal(Code.BAD_INPUT, f"reportTo {report_to[:80]!r} is no session id, and no worker of this server")

    async def _require_no_lost_row(self, wid: str) -> None:
        """Keeps a wid taken that any server has spawned here, even if the table has lost its row (DSP-54)."""
        was_spawned = self._dispatcher.base.sidecars.has(wid, ".taskname")
        if was_spawned and (await self._dispatcher.ledger.read()).find(wid) is None:
            raise Refusal(Code.WID_TAKEN, f"a worker {wid!r} was spawned here before, and a wid is never used twice")

    async def _delete(self, request: m.Delete) -> m.Deleted:
        """Stops a worker of ours first, so that its verdict comes only when its processes are gone."""
        _, name = targets.deletion_target(await self._dispatcher.ledger.read(), request)
        if (session := self._host.by_id.get(name or "")) and session.runner:
            await self._host.stop(session, DELETED)
            if session.wid in self._reports.unwritten():
                raise Refusal(Code.BUSY, f"{session.wid} has stopped, but its report is not yet on the disk")
            await self._dispatcher.patrol()
        return await self._dispatcher.delete(request)

    async def _workers(self, listing: routes.Listing) -> routes.Workers:
        listed = await self._dispatcher.list_workers(m.ListWorkers(all=True))
        hidden = set() if listing.archived == "true" else self._host.archived()
        approvals = [
            routes.Waiting(session.wid, approval.approval_id, approval.plan)
            for session in self._host.by_id.values()
            if session.handle and (approval := session.handle.approval)
        ]
        return routes.Workers(
            workers=[each for each in listed.workers if each.session_id not in hidden], approvals=approvals
        )

    async def _message(self, mail: routes.Mail) -> m.Answer:
        _require_room_in_a_frame(mail.text)
        self._host.send(self._host.session(mail.wid), mail.text)
        return m.Answer()

    async def _approve(self, answer: routes.PlanAnswer) -> m.Answer:
        with self._in_turn(answer.wid) as (handle, turn):
            handle.approve(turn, answer.approval_id)
        return m.Answer()

    async def _reject(self, answer: routes.PlanAnswer) -> m.Answer:
        with self._in_turn(answer.wid) as (handle, turn):
            handle.reject(turn, answer.approval_id, answer.feedback)
        return m.Answer()

    async def _cancel(self, worker: routes.OneWorker) -> routes.Cancelled:
        session = self._host.session(worker.wid)
        if not (session.driver or session.mail):
            raise Refusal(Code.BUSY, f"{worker.wid} has no turn under way")
        dropped, had_turn = len(session.mail), session.driver is not None
        await self._host.stop(session, CANCELLED)
        return routes.Cancelled(outcome=session.last_outcome if had_turn else "cancelled", dropped=dropped)

    @contextmanager
    def _in_turn(self, wid: str) -> Iterator[tuple[WorkerHandle, str]]:
        """Gives a worker's handle and its turn's id. To a client, a refusal of the handle's means `busy`."""
        handle = self._host.session(wid).handle
        if not (handle and handle.turn):
            raise Refusal(Code.BUSY, f"{wid} has no turn under way")
        try:
            yield handle, handle.turn.request_id
        except Refusal as refusal:
            raise Refusal(Code.BUSY, str(refusal)) from None

    async def _receipts(self, target: routes.AnyWorker) -> routes.Receipts:
        return routes.Receipts(receipts=await asyncio.to_thread(read_receipts, self._dispatcher.base.path, target.wid))

    async def _output(self, wanted: routes.OutputFrom) -> routes.Output:
        try:
            ours = self._host.session(wanted.wid)
            session, is_busy = ours.id, bool(ours.driver or ours.mail)
        except Refusal:
            session, is_busy = targets.session_named(await self._dispatcher.ledger.read(), wanted.wid), False
        if (log := self._host.log_of(session)) is None:
            raise Refusal(Code.NOT_FOUND, f"the session of {wanted.wid} has been deleted")
        data = b""
        with suppress(FileNotFoundError), log.open("rb") as file:
            file.seek(int(wanted.offset))
            data = file.read(_OUTPUT_BYTES)
        text, used = codecs.utf_8_decode(data, "replace", False)  # half a character waits for its other half
        return routes.Output(text=text, offset=int(wanted.offset) + used, busy=is_busy or len(data) == _OUTPUT_BYTES)


def _require_room_in_a_frame(text: str) -> None:
    if len(msgspec.json.encode(text)) > MAX_TEXT_BYTES:
        raise Refusal(Code.TOO_LARGE, f"a turn's text may have {MAX_TEXT_BYTES:,} bytes at most, written as JSON")
