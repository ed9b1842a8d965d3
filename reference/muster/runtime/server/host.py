"""A session host whose sessions are supervised processes."""

import asyncio
import os
import secrets
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from muster.core.dispatcher.sessions import Preset, PresetOutcome, Session
from muster.core.engine import sessions as engine
from muster.core.refusal import Code, Refusal
from muster.runtime.background import Background
from muster.runtime.clock import wall_clock
from muster.runtime.dispatcher.host import Created, Logs
from muster.runtime.engine.mailbox import Mailbox, Message
from muster.runtime.logs import append_events
from muster.runtime.server.receipts import RECEIPTS
from muster.runtime.server.seat import LOG, Program, Seat
from muster.runtime.supervisor import Outcome, Supervisor, Timing

# How many finished sessions stay addressable. The table and the logs remember the rest.
REMEMBERED = 500
_MAILBOX_CAP = 100
# A whole cap of workers may be starting at once, on a few cores.
_TIMING = Timing(start_ms=60_000)

Conclude = Callable[[Seat, str, Outcome], Awaitable[None]]


class ProcessHost:
    """`conclude` is given each session's brief and the outcome of that turn."""

    def __init__(self, base: Path, program: Program, presets: Sequence[str], cap: int, conclude: Conclude) -> None:
        self._receipts = base / RECEIPTS
        self.seats: dict[str, Seat] = {}
        self._root, self._archive = base / "sessions", base / "archived"
        self._program, self._presets, self._cap, self._conclude = program, presets, cap, conclude
        # Servers share a table, and are restarted, so each run has ids of its own.
        self._sessions = engine.Sessions(f"session-{secrets.token_hex(4)}-")
        self._mailbox = Mailbox(_MAILBOX_CAP)
        self._supervisor = Supervisor(_TIMING)
        self._background = Background()
        self._awaited: list[str] = []  # the wids that hold a place, and have no turn yet
        self._queue: dict[str, Seat] = {}  # those with a receipt to read, and no place yet

    # What a dispatcher needs

    async def workspace(self, path: str) -> str:
        if not os.path.isdir(path):
            raise FileNotFoundError(f"the workspace {path} is not a folder")
        return os.path.abspath(path)

    async def create(self, workspace_id: str | None, cwd: str | None, preset: str | None) -> Created:
        """With no workspace, a worker runs where the server was started, so that relative paths keep working."""
        preset = preset or self._presets[0]
        self._require_preset(preset)
        self._forget_the_oldest()
        name = self._sessions.new_id()
        (self._root / name).mkdir(0o700, parents=True)
        self.seats[name] = Seat(name, self._root / name, workspace_id, preset)
        return Created(name, preset)

    async def rename(self, session: str, title: str) -> None:
        seat = self.seats[session]
        seat.wid, seat.title = title.partition("·")[0], title
        self._sessions.add(engine.Session(session, title=seat.wid))

    async def select_model(self, session: str, provider: str, model: str, effort: str) -> None:
        self.seats[session].model = {"provider": provider, "model": model, "effort": effort}

    async def prompt(self, session: str, text: str) -> None:
        """A session's first prompt is its brief. Any other is a receipt, which is logged whoever it is for."""
        seat = self.seats.get(session)
        if seat and not seat.is_prompted:
            seat.is_prompted = True
            self._deliver(seat, Message(text))
        else:
            append_events(self._receipts, wall_clock(), text)
            if seat and self._can_go_on(seat):
                self._deliver(seat, Message(text, is_receipt=True))

    async def sessions(self) -> list[Session]:
        return [seat.listed() for seat in self.seats.values()]

    async def archive(self, session: str) -> None:
        if session not in self._on_disk():
            raise LookupError(f"there is no session {session}")
        self._archive.mkdir(exist_ok=True)
        (self._archive / session).touch()
        if seat := self.seats.get(session):
            seat.is_archived = True
            if not seat.driver:
                seat.end_process()

    async def presets(self) -> list[Preset]:
        return [Preset(name=name, is_default=name == self._presets[0]) for name in self._presets]

    async def select_preset(self, session: str, preset: str) -> tuple[PresetOutcome, str | None]:
        self._require_preset(preset)
        if (seat := self.seats.get(session)) is None:
            return "no-agent", None
        if seat.is_prompted:
            return "locked", None
        seat.preset = preset
        return "selected", None

    async def cancel(self, session: str, wait_ms: int) -> bool:
        """The dispatcher cancels only a session that it is done with, so its process and its mail go too."""
        if seat := self.seats.get(session):
            self._mailbox.purge(session)
            await asyncio.sleep(0)  # a driver that has just been started makes its process
            if seat.handle:
                seat.handle.kill()
                await seat.handle.until()
            if seat.driver:
                await asyncio.wait([seat.driver], timeout=wait_ms / 1000)
        return not (seat and seat.driver)

    async def locate(self) -> Logs:
        return Logs(str(self._root), {name: str(self._root / name / LOG) for name in self._on_disk()})

    async def detach(self, session: str) -> int:
        self._sessions.remove(session)
        seat = self.seats.pop(session, None)
        return int(bool(seat and seat.workspace))

    async def drop_cache(self, session: str) -> None:
        if session in self.archived():
            (self._archive / session).unlink()

    # What an operator needs

    def seat(self, target: str) -> Seat:
        """The session with this id, or of this wid."""
        with suppress(Refusal):
            return self.seats[self._sessions.resolve(target).id]
        raise Refusal(Code.NOT_FOUND, f"this server has no session for {target[:80]!r}")

    def send(self, seat: Seat, text: str) -> None:
        if not self._can_go_on(seat):
            raise Refusal(Code.BUSY, f"{seat.wid} takes no message: its process has ended, and its history with it")
        with self.place_for(seat.wid):
            self._deliver(seat, Message(text))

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
        return self._root / session / LOG if session in self.seats or session in self._on_disk() else None

    async def close(self) -> None:
        """Ends every process, and returns when each turn that this cuts short has been concluded."""
        await self._supervisor.close()
        await self._background.finished()

    def kill(self) -> None:
        self._supervisor.kill()

    # Driving

    def _deliver(self, seat: Seat, message: Message) -> None:
        self._mailbox.send(seat.id, message)
        self._queue[seat.id] = seat
        self._fill_places()

    def _places_taken(self) -> set[str]:
        return {*self._awaited, *(seat.wid for seat in self.seats.values() if seat.driver)}

    def _has_place(self, wid: str, taken: set[str]) -> bool:
        return wid in taken or len(taken) < self._cap

    def _fill_places(self) -> None:
        taken = self._places_taken()
        for seat in list(self._queue.values()):
            if self._has_place(seat.wid, taken):
                taken.add(seat.wid)
                del self._queue[seat.id]
                seat.driver = seat.driver or self._background.start(self._drive(seat))

    async def _drive(self, seat: Seat) -> None:
        """Runs one turn for each message, and ends when there is none left."""
        try:
            while self._can_go_on(seat) and self._mailbox.pending(seat.id):
                message = await self._mailbox.recv(seat.id)
                assert message
                if not seat.has_process:
                    self._make_room()
                outcome = await seat.run_turn(message.content, self._program, self._supervisor)
                if not self._program.keeps_history:
                    seat.end_process()
                if not seat.is_concluded:
                    await self._conclude(seat, message.content, outcome)
        finally:
            self._mailbox.purge(seat.id)
            seat.driver = None
            if self.seats.pop(seat.id, None):  # a seat's age counts from its last turn, however long that took
                self.seats[seat.id] = seat
            self._fill_places()

    def _can_go_on(self, seat: Seat) -> bool:
        """A new process would silently lack the old one's history."""
        return seat.is_prompted and (seat.has_process or seat.handle is None or not self._program.keeps_history)

    def _make_room(self) -> None:
        """Idle processes wait for messages only until their places are needed."""
        alive = [seat for seat in self.seats.values() if seat.has_process]
        idle = [seat for seat in alive if not seat.driver]
        for seat in idle[: max(0, len(alive) + 1 - self._cap)]:
            seat.end_process()

    def _forget_the_oldest(self) -> None:
        finished = [seat for seat in self.seats.values() if seat.is_finished]
        for seat in finished[: max(0, len(finished) - REMEMBERED)]:
            del self.seats[seat.id]
            self._sessions.remove(seat.id)

    def _require_preset(self, preset: str) -> None:
        if preset not in self._presets:
            raise LookupError(f"there is no preset {preset!r}, only {', '.join(self._presets)}")

    def _on_disk(self) -> set[str]:
        """A path is built only from an id that is in here, whatever a row or a request says."""
        return _names_in(self._root)


def _names_in(folder: Path) -> set[str]:
    return set(os.listdir(folder)) if folder.is_dir() else set()
