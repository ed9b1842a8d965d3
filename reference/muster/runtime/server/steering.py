"""Acts on workers that exist: messages, decisions on plans, stopping and deleting."""

from contextlib import suppress

from muster.core.dispatcher import messages as m
from muster.core.dispatcher import targets
from muster.core.refusal import Code, Refusal
from muster.core.server import delegation
from muster.core.server import messages as s
from muster.core.server.results import TurnResult
from muster.runtime.dispatcher import Dispatcher
from muster.runtime.server.callers import Caller, Waits
from muster.runtime.server.host import ProcessHost
from muster.runtime.server.records import row_of, session_folder
from muster.runtime.server.reports import Reports
from muster.runtime.server.session import ProcessSession
from muster.runtime.server.spawning import require_room_in_a_frame
from muster.runtime.server.turns import CANCELLED, DELETED

# A stop answers once the table has the verdict, unless the table is out of order.
_VERDICT_SECONDS = 5


class Steering:
    def __init__(self, dispatcher: Dispatcher, host: ProcessHost, reports: Reports, waits: Waits) -> None:
        self._dispatcher, self._host, self._reports, self._waits = dispatcher, host, reports, waits

    async def message(self, mail: s.Mail, caller: Caller) -> s.Sent:
        return await self._send(mail.wid, mail.text, caller, may_queue=False)

    async def send_or_queue(self, mail: s.SendMessage, caller: Caller) -> s.Sent:
        return await self._send(mail.target, mail.content, caller, may_queue=True)

    async def _send(self, target: str, text: str, caller: Caller, may_queue: bool) -> s.Sent:
        session = await self._session(target)
        if session.stop or session is caller.session:
            delegation.require_authority(caller.wid, session.wid, session.ancestors, "give another turn to")
        text = delegation.signed(text, caller.wid, session.ancestors)
        require_room_in_a_frame(text)
        self._host.turns.send(session, text, caller.wid, may_queue)
        return s.Sent(wid=session.wid, session_id=session.id, state=session.state)

    async def approve(self, answer: s.PlanAnswer, caller: Caller) -> m.Answer:
        return await self._decide(answer, caller, is_approved=True)

    async def reject(self, answer: s.PlanAnswer, caller: Caller) -> m.Answer:
        return await self._decide(answer, caller, is_approved=False)

    async def _decide(self, answer: s.PlanAnswer, caller: Caller, is_approved: bool) -> m.Answer:
        session = await self._session(answer.wid)
        delegation.require_operator(caller.wid)
        if not ((handle := session.handle) and handle.turn):
            raise Refusal(Code.BUSY, f"{answer.wid} has no plan that waits")
        try:
            if is_approved:
                handle.approve(handle.turn.request_id, answer.approval_id)
            else:
                handle.reject(handle.turn.request_id, answer.approval_id, answer.feedback)
        except Refusal as refusal:  # to a client, any refusal of the handle's means `busy`
            raise Refusal(Code.BUSY, str(refusal)) from None
        outcome, feedback = ("approved", "") if is_approved else ("rejected", answer.feedback)
        session.note(f"[{outcome}] {feedback}".rstrip())
        self._host.feed.tell("decision", session.wid, feedback, outcome=outcome, approval_id=answer.approval_id)
        return m.Answer()

    async def stop(self, request: s.Stop, caller: Caller) -> s.Cancelled:
        session, turns = await self._session(request.wid), self._host.turns
        delegation.require_authority(caller.wid, session.wid, session.ancestors, "stop")
        descendants = [each.wid for each in turns.at_work_under(session.wid)]
        if not (session.has_turn or descendants):
            raise Refusal(Code.BUSY, f"{request.wid} has no turn under way, so there is nothing to stop")
        dropped, had_turn = len(session.mail), session.driver is not None
        why = TurnResult("cancelled", f"{CANCELLED.reason}: {request.reason}") if request.reason else CANCELLED
        await turns.stop(session, why)
        outcome, unjudged = session.last_outcome if had_turn else "cancelled", self._dispatcher.spawned.keys()
        with suppress(Refusal):  # the worker has stopped, whether or not this request can wait
            await self._waits.until(caller, lambda: unjudged.isdisjoint([session.wid, *descendants]), _VERDICT_SECONDS)
        return s.Cancelled(outcome=outcome, dropped=dropped, descendants=descendants)

    async def delete(self, request: m.Delete, caller: Caller) -> m.Deleted:
        """Stops a worker of ours first, so that its verdict comes only when its processes are gone."""
        if session := await self._target(request, caller, "delete"):
            if session.runner:
                await self._host.turns.stop(session, DELETED)
            if session.wid in self._reports.unwritten():
                raise Refusal(Code.BUSY, f"{session.wid} has stopped, but its report is not yet on the disk")
            if session.runner and not session.is_receipt_logged:
                await self._dispatcher.patrol()
        deleted = await self._dispatcher.delete(request, caller.session_id)
        self._host.feed.tell("delete", deleted.wid, request.reason or "", by=caller.wid)
        return deleted

    async def delete_known(self, request: s.DeleteWorker, caller: Caller) -> m.Deleted:
        """Refuses an unknown session, for which the dispatcher's own route answers ok. An agent would believe that."""
        name = request.session_id
        if name and not (name in self._host.by_id or session_folder(self._dispatcher.base.path, name)):
            row, _ = targets.deletion_target(await self._dispatcher.ledger.read(), request)
            if row is None:
                raise Refusal(Code.NOT_FOUND, f"there is no session {name[:80]!r}; if that is a wid, give it as wid")
        return await self.delete(request, caller)

    async def archive(self, target: m.Target, caller: Caller) -> m.Archived:
        if caller.session:
            await self._target(target, caller, "archive")
        return await self._dispatcher.archive(target)

    async def select_preset(self, choice: m.SelectPreset, caller: Caller) -> m.PresetSelected:
        if caller.session:
            await self._target(m.Target(session_id=choice.session_id), caller, "change the preset of")
        return await self._dispatcher.select_preset(choice)

    async def _target(self, target: m.Target, caller: Caller, to: str) -> ProcessSession | None:
        """Finds the session that a request means, if this server has it, and refuses a caller that is not above it."""
        by_id, by_wid = self._host.by_id.get(target.session_id or ""), self._host.by_wid.get(target.wid or "")
        session = by_id if target.session_id else by_wid
        if session and target.wid in (None, session.wid):
            delegation.require_authority(caller.wid, session.wid, session.ancestors, to)
            return session
        table = await self._dispatcher.ledger.read()
        if target.wid:
            row_of(table, target.wid)
        row, name = targets.deletion_target(table, target)
        parent = self._host.by_id.get(row.get("parent") or "") if row else None
        ancestors = (parent.wid, *parent.ancestors) if parent else ()
        delegation.require_authority(caller.wid, row.wid if row else name or "", ancestors, to)
        return self._host.by_id.get(name or "")

    async def _session(self, target: str) -> ProcessSession:
        if session := self._host.session(target):
            return session
        row = row_of(await self._dispatcher.ledger.read(), target)
        gone = f"{target} is {row.status}, and this server has no session for it: it has ended, or is another server's"
        raise Refusal(Code.NOT_FOUND, gone)
