"""Gives a server's sessions their turns, in order and within the cap, and stops them.

What it keeps true:

- Each session that gets a brief gets a report, however its task ends.
- Each text that it accepts for a session becomes a turn, or else its loss is told.
- No turn begins without a place. `muster.core.server.delegation` says who has one.
- A worker that is stopped takes the workers under it along.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from muster.core.dispatcher.messages import Failed
from muster.core.engine.receipts import REPLY_LIMIT
from muster.core.refusal import Code, Refusal
from muster.core.registry.text import fold, well_formed
from muster.core.server import replies
from muster.core.server.delegation import Places
from muster.core.server.messages import FollowUp
from muster.core.server.receipts import wid_in
from muster.core.server.results import TurnResult, is_overtime
from muster.core.server.routes import TRY_AGAIN
from muster.runtime.background import Background
from muster.runtime.server.feed import Feed
from muster.runtime.server.presence import Presence
from muster.runtime.server.records import LOG, Record, save_record
from muster.runtime.server.reports import Reports
from muster.runtime.server.session import ProcessSession, wake

CANCELLED = TurnResult("cancelled", "the turn was cancelled")
DELETED = TurnResult("cancelled", "deleted")
SHUT_DOWN = TurnResult("cancelled", "the turn was cancelled, as the server was shut down")
ORPHANED = TurnResult("cancelled", "the turn was cancelled, as a worker above it was stopped")

_MAIL_LIMIT = 100
_QUEUE_LIMIT = 256
_INTERRUPTED = FollowUp("lost", "its server died during the turn")


class Turns:
    """`sessions` is the host's, by id. Each event, and each place that is freed, wakes those that wait on `news`."""

    def __init__(
        self,
        sessions: dict[str, ProcessSession],
        cap: int,
        *,
        reports: Reports,
        presence: Presence,
        feed: Feed,
        news: asyncio.Event,
        alert: Callable[[str], None],
    ) -> None:
        self.drivers = Background()
        self.is_closed = False
        self._sessions, self._cap = sessions, cap
        self._reports, self._presence, self._feed, self._news, self._alert = reports, presence, feed, news, alert
        self._awaited: list[tuple[str, Sequence[str]]] = []  # those that hold a place, and have no turn yet
        self._queue: dict[str, ProcessSession] = {}  # those with a turn to take, and no place yet
        self._driven: set[ProcessSession] = set()

    # Places

    def has_room(self, wid: str, ancestors: Sequence[str]) -> bool:
        return self._places().has_room(wid, ancestors)

    @contextmanager
    def place_for(self, wid: str, ancestors: Sequence[str], may_queue: bool = False) -> Iterator[None]:
        """Holds a place while a worker is on its way to having a turn. With none, it refuses unless one `may_queue`."""
        if not self.has_room(wid, ancestors):
            if not may_queue or len(self._queue) >= _QUEUE_LIMIT:
                queued = f", and {len(self._queue)} are queued" if self._queue else ""
                full = f"{self._cap} workers are at work, which is this server's cap{queued}; try again later"
                raise Failed(TRY_AGAIN, Code.BUSY, full)
            yield
            return
        self._awaited.append((wid, ancestors))
        try:
            yield
        finally:
            self._awaited.remove((wid, ancestors))
            self._fill_places()

    def enqueue(self, session: ProcessSession) -> None:
        self._queue[session.id] = session
        self._fill_places()

    def lend_place(self, waiter: ProcessSession, wids: Sequence[str]) -> None:
        """Lets queued workers use the place of one that waits for them, as if they were its children."""
        if queued := [session for session in self._queue.values() if session.wid in wids]:
            for session in queued:
                session.lenders.add(waiter.wid)
            self._fill_places()

    def awaited_parents(self) -> set[str]:
        """Gives the wids of the workers that have work going on under them, and so may yet get a receipt."""
        waiting = (each for each in self._sessions.values() if each.has_turn or not each.is_receipt_logged)
        return {wid for session in waiting for wid in session.ancestors}

    def _places(self) -> Places:
        return Places(self._cap, [*self._awaited, *((each.wid, each.sharers) for each in self._driven)])

    def _fill_places(self) -> None:
        places = self._places()
        for session in list(self._queue.values()):
            # One that was stopped in the queue starts no process, and needs no place to get its report.
            if session.stop or places.has_room(session.wid, session.sharers):
                places.take(session.wid, session.sharers)
                del self._queue[session.id]
                self._driven.add(session)
                session.driver = session.driver or self.drivers.start(self._drive(session))
        wake(self._news)

    # Mail

    def send(self, session: ProcessSession, text: str, sender: str | None, may_queue: bool) -> None:
        """Gives a session one more turn, or refuses."""
        if self.is_closed or (session.stop and session.driver):
            raise Refusal(Code.BUSY, f"{session.wid} is being stopped")
        if not session.can_go_on:
            raise Refusal(Code.BUSY, f"{session.wid} takes no message: its process has ended, and its history with it")
        if len(session.mail) >= _MAIL_LIMIT:
            raise Refusal(Code.BUSY, f"{session.wid} has {_MAIL_LIMIT} unread messages, and takes no more for now")
        with self.place_for(session.wid, session.ancestors, may_queue):
            session.stop = None
            self.post(session, text, sender)

    def post(self, session: ProcessSession, text: str, sender: str | None) -> None:
        session.mail.append(text)
        self._presence.note_mail(session.wid, has_mail=True)
        self._feed.tell("message", session.wid, text, by=sender)
        self.enqueue(session)

    def post_receipt(self, session: ProcessSession, receipt: str) -> None:
        """Makes a receipt a turn, unless a wait has given the session that worker's result already."""
        session.note(f"[receipt] {receipt}")
        if wid_in(receipt) not in session.collected:
            self.post(session, receipt, wid_in(receipt))

    def collect(self, session: ProcessSession, wids: Sequence[str]) -> None:
        """Notes that a session has the results of these workers, so that their receipts cost it no turn."""
        session.collected.update(wids)
        for receipt in [text for text in session.mail if wid_in(text) in wids]:
            session.mail.remove(receipt)

    def _drop_mail(self, session: ProcessSession, reason: str | None) -> None:
        if session.mail:
            self._alert(f"{session.wid}: {len(session.mail)} of its queued turns will not run: {reason}")
            session.mail.clear()

    # Stopping

    def at_work_under(self, wid: str) -> list[ProcessSession]:
        return [each for each in self._sessions.values() if wid in each.ancestors and each.has_turn]

    async def stop(self, session: ProcessSession, why: TurnResult) -> None:
        """Returns once the processes of the session and of those under it are gone, and their tasks have results."""
        self.begin_to_stop(session, why)
        await self._stop_descendants(session)
        await _stopped(session)

    def begin_to_stop(self, session: ProcessSession, why: TurnResult) -> None:
        session.stop = session.stop or why
        self._drop_mail(session, why.reason)
        if session.runner:
            session.runner.stop(why)
        if not session.driver:
            self._presence.note_mail(session.wid, has_mail=False)
        if session.id in self._queue:
            self._fill_places()

    async def _stop_descendants(self, session: ProcessSession) -> None:
        under = [each for each in self._sessions.values() if session.wid in each.ancestors]
        for each in under:
            self.begin_to_stop(each, ORPHANED)
        for each in under:
            await _stopped(each)

    # Running

    async def _drive(self, session: ProcessSession) -> None:
        """Runs the task if it is still to do, and then one turn for each piece of mail."""
        try:
            if session.row and session.brief is not None:
                brief, session.brief = session.brief, None
                result = await self._run_turn(session, brief)
                self._keep(session, None)
                session.reply = "" if result.reason else fold(well_formed(result.output[:4096]), REPLY_LIMIT + 1, " ")
                await self._reports.hold(session.row, brief, result)
            while session.mail and session.can_go_on:
                await self._follow_up(session, session.mail.popleft())
        finally:
            self._drop_mail(session, "its process has ended")
            self._presence.note_mail(session.wid, has_mail=False)
            session.driver = None
            session.lenders.clear()
            self._driven.discard(session)
            if self._sessions.pop(session.id, None):  # a session's age counts from its last turn
                self._sessions[session.id] = session
            self._fill_places()
            wake(session.followers)

    async def _follow_up(self, session: ProcessSession, text: str) -> None:
        self._keep(session, _INTERRUPTED)
        result = await self._run_turn(session, text)
        if result.reason:
            self._alert(f"{session.wid}: the turn for a message did not complete: {result.reason}")
        log = str(session.folder / LOG)
        said = well_formed(replies.cut(result.reason or result.output, replies.REPLY_LIMIT, log))
        self._keep(session, FollowUp(result.kind, reason=said) if result.reason else FollowUp(result.kind, reply=said))

    def _keep(self, session: ProcessSession, follow_up: FollowUp | None) -> None:
        if (record := Record(session.usage, follow_up)) != Record():
            try:
                save_record(session.folder, record)
            except (OSError, ValueError) as error:
                self._alert(f"{session.wid}: its usage and the outcome of its last turn were not saved: {error}")

    async def _run_turn(self, session: ProcessSession, text: str) -> TurnResult:
        if not (session.has_process or session.stop):
            self._make_room()
        result = await session.run_turn(text, self._feed)
        if session.runner and (pids := session.runner.survivors):
            self._alert(f"{session.wid}: these of its processes run as another user, and could not be ended: {pids}")
        if session.stop or is_overtime(result):
            await self._stop_descendants(session)
        return result

    def _make_room(self) -> None:
        """Idle processes wait for messages only until their places are needed, unless they await a child's receipt."""
        alive = [session for session in self._sessions.values() if session.has_process]
        if len(alive) < self._cap:
            return
        parents = self.awaited_parents()
        alive = [session for session in alive if session.wid not in parents]
        idle = [session.runner for session in alive if session.runner and not session.has_turn]
        for runner in idle[: max(0, len(alive) + 1 - self._cap)]:
            runner.stop(CANCELLED)


async def _stopped(session: ProcessSession) -> None:
    if session.driver:
        await asyncio.wait([session.driver])
    if session.runner:
        await session.runner.stopped()
