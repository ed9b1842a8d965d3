"""Answers the operator's routes."""

import asyncio
import codecs
from contextlib import suppress
from typing import Any

import msgspec

from muster.core.dispatcher import api, targets
from muster.core.dispatcher import messages as m
from muster.core.frames.codec import DEFAULT_LIMIT
from muster.core.refusal import Code, Refusal
from muster.runtime.dispatcher import Dispatcher
from muster.runtime.dispatcher.http import Handler
from muster.runtime.server import routes
from muster.runtime.server.host import ProcessHost
from muster.runtime.server.receipts import read_receipts
from muster.runtime.supervisor import WorkerHandle

_OUTPUT_BYTES = 1 << 18
_TEXT_BYTES = DEFAULT_LIMIT - 1024  # the envelope needs the rest


class Desk:
    def __init__(self, dispatcher: Dispatcher, host: ProcessHost) -> None:
        self._dispatcher, self._host = dispatcher, host

    def handlers(self) -> dict[api.Route, Handler]:
        return {
            api.SPAWN: self._spawn,
            routes.WORKERS: self._workers,
            routes.DELETE: self._dispatcher.delete,
            routes.MESSAGE: _as_conflict(self._message),
            routes.APPROVE: _as_conflict(self._approve),
            routes.REJECT: _as_conflict(self._reject),
            routes.CANCEL: _as_conflict(self._cancel),
            routes.RECEIPTS: self._receipts,
            routes.OUTPUT: self._output,
        }

    async def _spawn(self, order: m.SpawnByRoute) -> m.Spawned:
        _require_room_in_a_frame(order.brief or "")
        if order.report_to is None:
            order = msgspec.structs.replace(order, report_to=routes.OPERATOR)
        with self._host.place_for(order.wid):
            return await self._dispatcher.spawn(order)

    async def _workers(self, listing: routes.Listing) -> routes.Workers:
        listed = await self._dispatcher.list_workers(m.ListWorkers(all=True))
        hidden = set() if listing.archived == "true" else self._host.archived()
        approvals = [
            routes.Waiting(seat.wid, approval.approval_id, approval.plan)
            for seat in self._host.seats.values()
            if seat.handle and (approval := seat.handle.approval)
        ]
        return routes.Workers(
            workers=[each for each in listed.workers if each.session_id not in hidden], approvals=approvals
        )

    async def _message(self, mail: routes.Mail) -> m.Answer:
        _require_room_in_a_frame(mail.text)
        self._host.send(self._host.seat(mail.wid), mail.text)
        return m.Answer()

    async def _approve(self, answer: routes.PlanAnswer) -> m.Answer:
        handle, turn = self._in_turn(answer.wid)
        handle.approve(turn, answer.approval_id)
        return m.Answer()

    async def _reject(self, answer: routes.PlanAnswer) -> m.Answer:
        handle, turn = self._in_turn(answer.wid)
        handle.reject(turn, answer.approval_id, answer.feedback)
        return m.Answer()

    async def _cancel(self, worker: routes.OneWorker) -> routes.Cancelled:
        seat = self._host.seat(worker.wid)
        if seat.driver and seat.handle:
            await seat.handle.ready()
            await asyncio.sleep(0)  # the driver, woken with us, sends the turn
        handle, turn = self._in_turn(worker.wid)
        return routes.Cancelled(outcome=(await handle.cancel(turn)).kind)

    def _in_turn(self, wid: str) -> tuple[WorkerHandle, str]:
        handle = self._host.seat(wid).handle
        if not (handle and handle.turn):
            raise Refusal(Code.BUSY, f"{wid} has no turn under way")
        return handle, handle.turn.request_id

    async def _receipts(self, target: routes.AnyWorker) -> routes.Receipts:
        return routes.Receipts(receipts=await asyncio.to_thread(read_receipts, self._dispatcher.base.path, target.wid))

    async def _output(self, wanted: routes.OutputFrom) -> routes.Output:
        try:
            seat = self._host.seat(wanted.wid)
            session, is_busy = seat.id, seat.driver is not None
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
    if len(msgspec.json.encode(text)) > _TEXT_BYTES:
        raise Refusal(Code.TOO_LARGE, f"a turn's text may have {_TEXT_BYTES:,} bytes at most, written as JSON")


def _as_conflict(handler: Handler) -> Handler:
    """The supervisor and the mailbox have codes of their own. To a client, each means "not in this state"."""

    async def handle(arguments: Any) -> m.Answer:
        try:
            return await handler(arguments)
        except Refusal as refusal:
            if refusal.code in (Code.NOT_FOUND, Code.TOO_LARGE):
                raise
            raise Refusal(Code.BUSY, str(refusal)) from None

    return handle
