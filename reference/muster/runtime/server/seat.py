"""One session: its process, and the log of what that prints."""

import asyncio
import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from muster.core.dispatcher.sessions import Projections, Session, Usage
from muster.core.refusal import Refusal
from muster.core.registry.text import well_formed
from muster.runtime.supervisor import Launch, Outcome, State, Supervisor, View, WorkerHandle

LOG = "output.log"
MAX_LOG_BYTES = 32 << 20

_PYTHON = sys.executable, "-P", "-m"


class Program(msgspec.Struct, frozen=True):
    """What every worker runs. With no command, that is the demonstration worker."""

    command: Sequence[str] = ()
    speaks_frames: bool = False
    turn_seconds: float | None = None

    @property
    def keeps_history(self) -> bool:
        return self.speaks_frames or not self.command

    def launched(self, reply_file: Path) -> Sequence[str]:
        if not self.command:
            return *_PYTHON, "muster.runtime.server.demo_worker"
        if self.speaks_frames:
            return self.command
        return *_PYTHON, "muster.runtime.server.command_worker", str(reply_file), *self.command


class Seat:
    """The first prompt is the brief. The seat `is_concluded` once that turn's report has been written."""

    def __init__(self, session_id: str, folder: Path, workspace: str | None, preset: str) -> None:
        self.id = session_id
        self.folder = folder
        self.workspace = workspace
        self.preset = preset
        self.wid = self.title = self.reply = ""
        self.model: dict[str, str] = {}
        self.is_prompted = self.is_concluded = self.is_archived = False
        self.driver: asyncio.Future[None] | None = None
        self.handle: WorkerHandle | None = None
        self._usage = Usage()
        self._reply_file = folder.absolute() / "reply"

    @property
    def has_process(self) -> bool:
        return self.handle is not None and self.handle.state not in (State.STOPPING, State.STOPPED, State.FAILED)

    @property
    def is_finished(self) -> bool:
        """A blank seat is not, unless its spawn has given it up."""
        return (self.is_prompted or self.is_archived) and not (self.driver or self.has_process)

    def listed(self) -> Session:
        # Only the first turn is the task. Later ones must not hold up its verdict.
        return Session(
            session_id=self.id,
            title=self.title,
            blank=not self.is_prompted,
            running=self.is_prompted and not self.is_concluded,
            agent_preset=self.preset,
            projections=Projections(values=self._usage),
        )

    async def run_turn(self, text: str, program: Program, supervisor: Supervisor) -> Outcome:
        """Starts the process if there is none. Whatever goes wrong is an outcome."""
        self._log("[turn begins]\n")
        try:
            if not self.has_process:
                self.handle = supervisor.spawn(self._launch(program))
            assert self.handle
            outcome = await self._follow_turn(self.handle, text, program.turn_seconds)
            if outcome.kind == "completed" and not program.keeps_history:
                return self._take_commands_reply()
        except (OSError, Refusal) as trouble:
            outcome = Outcome("lost", str(trouble))
        self._log(f"\n[turn {outcome.kind}] {outcome.text}\n")
        return outcome

    def end_process(self) -> None:
        if self.handle:
            self.handle.stop()

    def _take_commands_reply(self) -> Outcome:
        reply = self._reply_file.read_bytes().decode(errors="replace")
        self._reply_file.unlink()
        self._log("\n[turn completed]\n")  # the reply was logged as it was printed
        return Outcome("completed", reply)

    async def _follow_turn(self, handle: WorkerHandle, text: str, seconds: float | None) -> Outcome:
        await handle.ready()
        with handle.watch(size=4096) as view:
            turn, recording = handle.run(text), asyncio.create_task(self._record(view))
            try:
                outcome = await asyncio.wait_for(handle.outcome(turn), seconds)
            except TimeoutError:
                outcome = Outcome("failed", f"the turn took over {seconds:g} s")
                await handle.shutdown()
        await recording
        return outcome

    def _launch(self, program: Program) -> Launch:
        facts = {"wid": self.wid, "session": self.id, "preset": self.preset, **self.model}
        env = {f"MUSTER_{name.upper()}": value for name, value in facts.items()}
        command, log = program.launched(self._reply_file), self.folder / "process.log"
        return Launch(command, trust={"preset": self.preset}, cwd=self.workspace, env=env, log=log)

    async def _record(self, view: View) -> None:
        async for event in view:
            if view.dropped:
                self._log(f"\n[{view.dropped} events came too fast to be logged]\n")
                view.dropped = 0
            if event.kind == "usage":
                with suppress(msgspec.ValidationError):
                    self._usage = msgspec.convert(event.data, Usage)
            elif event.kind == "text" and isinstance(event.data, str):
                self._log(event.data)
            else:
                self._log(f"[{event.kind}] {json.dumps(event.data, ensure_ascii=False)}\n")

    def _log(self, text: str) -> None:
        """No outcome may depend on a log."""
        with suppress(OSError), open(self.folder / LOG, "ab") as log:
            if log.tell() < MAX_LOG_BYTES:
                log.write(well_formed(text).encode())
                if log.tell() >= MAX_LOG_BYTES:
                    log.write(b"\n[the log is full]\n")
