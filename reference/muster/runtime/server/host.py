"""A session host whose sessions are supervised processes. `turns.py` runs them."""

import asyncio
import hmac
import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from muster.core.dispatcher.sessions import Preset, PresetOutcome, RecipientGone, Session
from muster.core.refusal import Code, Refusal
from muster.core.registry.row import Row
from muster.core.registry.wids import is_safe
from muster.core.server.receipts import OPERATOR, status_in, wid_in
from muster.runtime.dispatcher.host import Created, Logs
from muster.runtime.server.access import issue_token
from muster.runtime.server.feed import Feed
from muster.runtime.server.folder import ARCHIVED
from muster.runtime.server.presence import Presence
from muster.runtime.server.receipts import log_receipt, read_receipts
from muster.runtime.server.records import SESSIONS, SessionLogs
from muster.runtime.server.reports import Reports
from muster.runtime.server.session import ProcessSession, Program, wake
from muster.runtime.server.turns import CANCELLED, ORPHANED, SHUT_DOWN, Turns
from muster.runtime.supervisor import Supervisor, Timing

# How many finished sessions stay addressable. The table and the logs remember the rest.
REMEMBERED = 500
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
        self._logs = SessionLogs(base)
        self._program, self._presets = program, presets
        self._reports, self._row_of = reports, row_of
        self.news = asyncio.Event()
        self.feed = Feed(base, alert, lambda: wake(self.news))
        self.turns = Turns(
            self.by_id, cap, reports=reports, presence=presence, feed=self.feed, news=self.news, alert=alert
        )
        # Servers share a table, and are restarted, so each run has ids of its own.
        run = secrets.token_hex(4)
        self._new_ids = (f"session-{run}-{number}" for number in count())
        self._supervisor = Supervisor(_TIMING)
        self._supervisor.launcher.held = presence.descriptors
        self._supervisor.launcher.keep_open()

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
        if parent := self.by_id.get(named.row.get("parent") or ""):
            named.ancestors = parent.wid, *parent.ancestors

    async def select_model(self, session: str, provider: str, model: str, effort: str) -> None:
        """Does nothing, since a session takes these from its row, which has them even if only one was chosen."""

    async def prompt(self, session: str, text: str) -> None:
        """Takes the prompt after `rename` for the brief. Any other is a receipt, which is logged whoever it is for."""
        recipient = self.by_id.get(session)
        if recipient and recipient.row and recipient.runner is None and not recipient.is_archived:
            self._begin(recipient, text)
            return
        self._log_once(text)
        if session == OPERATOR:
            return
        if recipient is None:
            raise RecipientGone("this server has no such session, so the receipt is only in receipts.log")
        if recipient.stop or not recipient.can_go_on:
            raise RecipientGone(f"{recipient.wid} has stopped, so the receipt is only in receipts.log")
        self.turns.post_receipt(recipient, text)

    async def sessions(self) -> list[Session]:
        unwritten = set(self._reports.unwritten())
        return [session.listed(session.wid not in unwritten) for session in self.by_id.values()]

    async def archive(self, session: str) -> None:
        if session not in self._logs:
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
            stopping = self.turns.drivers.start(self.turns.stop(cancelled, CANCELLED))
            await asyncio.wait([stopping], timeout=wait_ms / 1000)
            return stopping.done()
        return True

    async def locate(self) -> Logs:
        return Logs(str(self._root), self._logs, are_apart=True)

    async def detach(self, session: str) -> int:
        detached = self.by_id.get(session)
        if detached:
            self._forget(detached)
        return int(bool(detached and detached.workspace))

    async def drop_cache(self, session: str) -> None:
        if is_safe(session):
            (self._archive / session).unlink(missing_ok=True)

    # What an operator needs

    def session(self, target: str | None) -> ProcessSession | None:
        """Finds the session with this id, or of this wid."""
        return self.by_id.get(target or "") or self.by_wid.get(target or "")

    def holder_of(self, token: str) -> ProcessSession | None:
        """Finds the worker whose token this is. A token is good only while its worker has a turn or a process."""
        session = self.by_id.get(token.partition(".")[0])
        is_alive = session and session.token and (session.driver or session.has_process)
        return (
            session if session and is_alive and token.isascii() and hmac.compare_digest(token, session.token) else None
        )

    def require_preset(self, preset: str) -> None:
        if preset not in self._presets:
            raise Refusal(Code.BAD_INPUT, f"there is no preset {preset[:80]!r}, only {', '.join(self._presets)}")

    def archived(self) -> set[str]:
        return set(os.listdir(self._archive)) if self._archive.is_dir() else set()

    async def close(self) -> None:
        """Ends every process, and returns when each task that this cuts short has its result."""
        self.turns.is_closed = True
        for session in self.by_id.values():
            if session.runner:
                self.turns.begin_to_stop(session, SHUT_DOWN)
        await self.turns.drivers.finished()
        await self._supervisor.close()

    def kill(self) -> None:
        for session in self.by_id.values():
            if session.runner:
                self.turns.begin_to_stop(session, SHUT_DOWN)
                session.runner.kill()

    def _begin(self, session: ProcessSession, brief: str) -> None:
        with suppress(OSError):  # it can still do its task, though it cannot delegate
            session.token = issue_token(session.folder)
        session.begin(brief, self._program, self._supervisor, self._base)
        if self.turns.is_closed:
            session.stop = SHUT_DOWN
        elif (
            session.row and (above := session.row.get("parent")) and (above not in self.by_id or self.by_id[above].stop)
        ):
            session.stop = ORPHANED
        self.feed.tell("spawn", session.wid, session.title, by=session.parent)
        self.turns.enqueue(session)

    def _log_once(self, receipt: str) -> None:
        """Logs a receipt once, though it may arrive twice (DSP-35). For a dead server's worker, only the log knows."""
        wid = wid_in(receipt) or ""
        worker = self.by_wid.get(wid)
        if not (worker.is_receipt_logged if worker else read_receipts(self._base, wid)):
            log_receipt(self._base, receipt)
            self.feed.tell("verdict", wid, receipt, outcome=status_in(receipt))
        if worker:
            worker.is_receipt_logged = True

    def _forget_the_oldest(self) -> None:
        if len(self.by_id) <= REMEMBERED:
            return
        parents = self.turns.awaited_parents()
        unneeded = (each for each in self.by_id.values() if each.wid not in parents)
        finished = [each for each in unneeded if each.is_finished and not self._reports.is_held(each.wid)]
        for session in finished[: max(0, len(finished) - REMEMBERED)]:
            self._forget(session)

    def _forget(self, session: ProcessSession) -> None:
        del self.by_id[session.id]
        self.by_wid.pop(session.wid, None)
