"""A session host whose sessions are supervised processes.

What it keeps true:

- Each session that gets a brief gets a report, however its task ends.
- Each text that it accepts for a session becomes a turn, or else its loss is told.
- At most `cap` sessions are at work.
"""

import asyncio
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from muster.core.dispatcher.sessions import Preset, PresetOutcome, RecipientGone, Session
from muster.core.engine.receipts import REPLY_LIMIT
from muster.core.refusal import Code, Refusal
from muster.core.registry.row import Row
from muster.core.registry.text import fold, well_formed
from muster.core.server.receipts import OPERATOR, wid_in
from muster.core.server.results import TurnResult
from muster.runtime.background import Background
from muster.runtime.dispatcher.host import Created, Logs
from muster.runtime.server.folder import ARCHIVED, SESSIONS
from muster.runtime.server.presence import Presence
from muster.runtime.server.receipts import log_receipt, read_receipts
from muster.runtime.server.reports import Reports
from muster.runtime.server.session import LOG, ProcessSession, Program
from muster.runtime.supervisor import Supervisor, Timing

CANCELLED = TurnResult("cancelled", "the turn was cancelled")
DELETED = TurnResult("cancelled", "deleted")
SHUT_DOWN = TurnResult("cancelled", "the turn was cancelled, as the server was shut down")

# How many finished sessions stay addressable. The table and the logs remember the rest.
REMEMBERED = 500
_MAIL_LIMIT = 100
# A whole cap of workers may be starting at once, on a few cores.
_TIMING = Timing(start_ms=60_000)


class ProcessHost:
    """Implements `SessionHost`. `row_of` gives the row that the dispatcher has just written for a wid."""

    def __init__(
        self,
        base: Path,
        program: Program,
        presets: Sequence[str],
        cap: int,
        *,
        reports: Reports,
        presence: Presence,
        row_of: Callable[[str], Row],
        alert: Callable[[str], None],
    ) -> None:
        self.by_id: dict[str, ProcessSession] = {}  # in the order of their last turns
        self.by_wid: dict[str, ProcessSession] = {}
        self._base, self._root, self._archive = base, base / SESSIONS, base / ARCHIVED
        self._program, self._presets, self._cap = program, presets, cap
        self._reports, self._presence, self._row_of, self._alert = reports, presence, row_of, alert
        # Servers share a table, and are restarted, so each run has ids of its own.
        run = secrets.token_hex(4)
        self._new_ids = (f"session-{run}-{number}" for number in count())
        self._supervisor = Supervisor(_TIMING)
        self._supervisor.launcher.held = presence.descriptors
        self._drivers = Background()
        self._awaited: list[str] = []  # the wids that hold a place, and have no turn yet
        self._queue: dict[str, ProcessSession] = {}  # those with a turn to take, and no place yet
        self._is_closed = False

    # What a dispatcher needs

    async def workspace(self, path: str) -> str:
        return os.path.abspath(path)

    async def create(self, workspace_id: str | None, cwd: str | None, preset: str | None) -> Created:
        """With no workspace, a worker runs where the server was started, so that relative paths keep working."""
        self._forget_the_oldest()
        name, preset = next(self._new_ids), preset or self._presets[0]
        (self._root / name).mkdir(0o700, parents=True)
        self.by_id[name] = ProcessSession(name, self._root / name, workspace_id, preset)
        return Created(name, preset)

    async def rename(self, session: str, title: str) -> None:
        named = self.by_id[session]
        named.title, named.row = title, self._row_of(title.partition("·")[0])
        self.by_wid[named.wid] = named

    async def select_model(self, session: str, provider: str, model: str, effort: str) -> None:
        """Does nothing, since a session takes these from its row, which has them even if only one was chosen."""

    async def prompt(self, session: str, text: str) -> None:
        """Takes the prompt after `rename` for the brief. Any other is a receipt, which is logged whoever it is for."""
        recipient = self.by_id.get(session)
        if recipient and recipient.row and recipient.runner is None and not recipient.is_archived:
            recipient.begin(text, self._program, self._supervisor)
            if self._is_closed:
                recipient.stop = SHUT_DOWN
            self._enqueue(recipient)
            return
        self._log_once(text)
        if session == OPERATOR:
            return
        if recipient is None:
            raise RecipientGone("this server has no such session, so the receipt is only in receipts.log")
        if recipient.stop or not recipient.can_go_on:
            raise RecipientGone(f"{recipient.wid} has stopped, so the receipt is only in receipts.log")
        self._post(recipient, text)

    async def sessions(self) -> list[Session]:
        unwritten = set(self._reports.unwritten())
        return [session.listed(session.wid not in unwritten) for session in self.by_id.values()]

    async def archive(self, session: str) -> None:
        if session not in self._on_disk():
            raise LookupError(f"there is no session {session}")
        self._archive.mkdir(exist_ok=True)
        (self._archive / session).touch()
        if archived := self.by_id.get(session):
            archived.is_archived = True
            if archived.runner and not archived.driver:
                archived.runner.stop(CANCELLED)

    async def presets(self) -> list[Preset]:
        return [Preset(name=name, is_default=name == self._presets[0]) for name in self._presets]

    async def select_preset(self, session: str, preset: str) -> tuple[PresetOutcome, str | None]:
        self.require_preset(preset)
        if (selected := self.by_id.get(session)) is None:
            return "no-agent", None
        if selected.runner:
            return "locked", None
        selected.preset = preset
        return "selected", None

    async def cancel(self, session: str, wait_ms: int) -> bool:
        """The dispatcher cancels only a session that it is done with, so its process and its mail go too."""
        if cancelled := self.by_id.get(session):
            stopping = self._drivers.start(self.stop(cancelled, CANCELLED))
            await asyncio.wait([stopping], timeout=wait_ms / 1000)
            return stopping.done()
        return True

    async def locate(self) -> Logs:
        return Logs(str(self._root), {name: str(self._root / name / LOG) for name in self._on_disk()})

    async def detach(self, session: str) -> int:
        detached = self.by_id.get(session)
        if detached:
            self._forget(detached)
        return int(bool(detached and detached.workspace))

    async def drop_cache(self, session: str) -> None:
        if session in self.archived():
            (self._archive / session).unlink()

    # What an operator needs

    def session(self, target: str) -> ProcessSession:
        """Finds the session with this id, or of this wid."""
        if session := self.by_id.get(target) or self.by_wid.get(target):
            return session
        raise Refusal(Code.NOT_FOUND, f"this server has no session for {target[:80]!r}")

    def require_preset(self, preset: str) -> None:
        if preset not in self._presets:
            raise Refusal(Code.BAD_INPUT, f"there is no preset {preset[:80]!r}, only {', '.join(self._presets)}")

    def send(self, session: ProcessSession, text: str) -> None:
        """Queues one more turn, or refuses."""
        if self._is_closed or (session.stop and session.driver):
            raise Refusal(Code.BUSY, f"{session.wid} is being stopped")
        if not session.can_go_on:
            raise Refusal(Code.BUSY, f"{session.wid} takes no message: its process has ended, and its history with it")
        if len(session.mail) >= _MAIL_LIMIT:
            raise Refusal(Code.BUSY, f"{session.wid} has {_MAIL_LIMIT} unread messages, and takes no more for now")
        with self.place_for(session.wid):
            session.stop = None
            self._post(session, text)

    async def stop(self, session: ProcessSession, why: TurnResult) -> None:
        """Drops the session's mail, and returns once its processes are gone and its task has a result."""
        self._begin_to_stop(session, why)
        if session.driver:
            await asyncio.wait([session.driver])
        if session.runner:
            await session.runner.stopped()

    @contextmanager
    def place_for(self, wid: str) -> Iterator[None]:
        """Holds one of the `cap` places while a worker is on its way to having a turn."""
        if not self._has_place(wid, self._places_taken()):
            raise Refusal(Code.BUSY, f"{self._cap} workers are at work, which is this server's cap; try again later")
        self._awaited.append(wid)
        try:
            yield
        finally:
            self._awaited.remove(wid)
            self._fill_places()

    def archived(self) -> set[str]:
        return _names_in(self._archive)

    def log_of(self, session: str) -> Path | None:
        return self._root / session / LOG if session in self.by_id or session in self._on_disk() else None

    async def close(self) -> None:
        """Ends every process, and returns when each task that this cuts short has its result."""
        self._is_closed = True
        for session in self.by_id.values():
            if session.runner:
                self._begin_to_stop(session, SHUT_DOWN)
        await self._drivers.finished()
        await self._supervisor.close()

    def kill(self) -> None:
        for session in self.by_id.values():
            if session.runner:
                self._begin_to_stop(session, SHUT_DOWN)
                session.runner.kill()

    # Mail

    def _log_once(self, receipt: str) -> None:
        """Logs a receipt once, though it may arrive twice (DSP-35). For a dead server's worker, only the log knows."""
        wid = wid_in(receipt) or ""
        worker = self.by_wid.get(wid)
        if not (worker.is_receipt_logged if worker else read_receipts(self._base, wid)):
            log_receipt(self._base, receipt)
        if worker:
            worker.is_receipt_logged = True

    def _post(self, session: ProcessSession, text: str) -> None:
        session.mail.append(text)
        self._presence.note_mail(session.wid, has_mail=True)
        self._enqueue(session)

    def _drop_mail(self, session: ProcessSession, reason: str | None) -> None:
        if session.mail:
            self._alert(f"{session.wid}: {len(session.mail)} of its queued turns will not run: {reason}")
            session.mail.clear()

    def _begin_to_stop(self, session: ProcessSession, why: TurnResult) -> None:
        session.stop = session.stop or why
        self._drop_mail(session, why.reason)
        if session.runner:
            session.runner.stop(why)
        if not session.driver:
            self._presence.note_mail(session.wid, has_mail=False)

    # Turns

    def _enqueue(self, session: ProcessSession) -> None:
        self._queue[session.id] = session
        self._fill_places()

    def _places_taken(self) -> set[str]:
        return {*self._awaited, *(session.wid for session in self.by_id.values() if session.driver)}

    def _has_place(self, wid: str, taken: set[str]) -> bool:
        return wid in taken or len(taken) < self._cap

    def _fill_places(self) -> None:
        taken = self._places_taken()
        for session in list(self._queue.values()):
            if self._has_place(session.wid, taken):
                taken.add(session.wid)
                del self._queue[session.id]
                session.driver = session.driver or self._drivers.start(self._drive(session))

    async def _drive(self, session: ProcessSession) -> None:
        """Runs the task if it is still to do, and then one turn for each piece of mail."""
        try:
            if session.row and session.brief is not None:
                brief, session.brief = session.brief, None
                result = await self._run_turn(session, brief)
                session.reply = "" if result.reason else fold(well_formed(result.output[:4096]), REPLY_LIMIT + 1, " ")
                await self._reports.hold(session.row, brief, result)
            while session.mail and session.can_go_on:
                if reason := (await self._run_turn(session, session.mail.popleft())).reason:
                    self._alert(f"{session.wid}: the turn for a message did not complete: {reason}")
        finally:
            self._drop_mail(session, "its process has ended")
            self._presence.note_mail(session.wid, has_mail=False)
            session.driver = None
            if self.by_id.pop(session.id, None):  # a session's age counts from its last turn, however long that took
                self.by_id[session.id] = session
            self._fill_places()

    async def _run_turn(self, session: ProcessSession, text: str) -> TurnResult:
        if not session.has_process:
            self._make_room()
        result = await session.run_turn(text)
        if session.runner and (pids := session.runner.survivors):
            self._alert(f"{session.wid}: these of its processes run as another user, and could not be ended: {pids}")
        return result

    def _make_room(self) -> None:
        """Idle processes wait for messages only until their places are needed."""
        alive = [session for session in self.by_id.values() if session.has_process]
        idle = [session.runner for session in alive if session.runner and not (session.driver or session.mail)]
        for runner in idle[: max(0, len(alive) + 1 - self._cap)]:
            runner.stop(CANCELLED)

    def _forget_the_oldest(self) -> None:
        finished = [each for each in self.by_id.values() if each.is_finished and not self._reports.is_held(each.wid)]
        for session in finished[: max(0, len(finished) - REMEMBERED)]:
            self._forget(session)

    def _forget(self, session: ProcessSession) -> None:
        del self.by_id[session.id]
        self.by_wid.pop(session.wid, None)

    def _on_disk(self) -> set[str]:
        """A path is built only from an id that is in here, whatever a row or a request says."""
        return _names_in(self._root)


def _names_in(folder: Path) -> set[str]:
    return set(os.listdir(folder)) if folder.is_dir() else set()
