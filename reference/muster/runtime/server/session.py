"""One session of a server: its task, its mail, and the log of its turns."""

import asyncio
import sys
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import msgspec

from muster.core.dispatcher.sessions import Projections, Session, Usage
from muster.core.registry.row import Row
from muster.core.server.results import TurnResult
from muster.runtime.server.runners import CommandRunner, ProgramRunner
from muster.runtime.supervisor import Launch, Supervisor, WorkerHandle
from muster.runtime.supervisor.pipes import OutputLog

LOG = "output.log"

_DEMONSTRATION = sys.executable, "-P", "-m", "muster.runtime.server.demo_worker"


class Program(msgspec.Struct, frozen=True):
    """Says what every worker runs. With no command, that is the demonstration worker."""

    command: Sequence[str] = ()
    speaks_frames: bool = False
    turn_seconds: float | None = None


class ProcessSession:
    """Holds what a server knows of one session.

    It gets its `row` when it is named, and its `runner` with its brief. The brief's turn is the task, and has ended
    once there is a `reply`, even an empty one. `mail` has the texts of the turns to come. `stop` says why the session
    was stopped, until a message from the operator starts it again. `driver` runs while there is a turn to take.
    """

    def __init__(self, session_id: str, folder: Path, workspace: str | None, preset: str) -> None:
        self.id = session_id
        self.folder = folder
        self.workspace = workspace
        self.preset = preset
        self.title = ""
        self.row: Row | None = None
        self.runner: CommandRunner | ProgramRunner | None = None
        self.brief: str | None = None
        self.reply: str | None = None
        self.mail: deque[str] = deque()
        self.stop: TurnResult | None = None
        self.driver: asyncio.Future[None] | None = None
        self.last_outcome = ""
        self.is_archived = False
        self.is_receipt_logged = False

    @property
    def wid(self) -> str:
        return self.row.wid if self.row else ""

    @property
    def handle(self) -> WorkerHandle | None:
        return self.runner.handle if isinstance(self.runner, ProgramRunner) else None

    @property
    def has_process(self) -> bool:
        return self.runner is not None and self.runner.has_process

    @property
    def can_go_on(self) -> bool:
        return self.runner is not None and self.runner.can_go_on

    @property
    def is_finished(self) -> bool:
        """Tells whether nothing more will happen by itself. A blank session waits, unless its spawn has given it up."""
        return (self.runner is not None or self.is_archived) and not (self.driver or self.has_process or self.mail)

    def begin(self, brief: str, program: Program, supervisor: Supervisor) -> None:
        """Gives the session its task. A worker is told of a model only as far as its spawn chose one."""
        chosen = {name: self.row.get(name) for name in ("provider", "model", "effort")} if self.row else {}
        facts = {"wid": self.wid, "session": self.id, "preset": self.preset, **chosen}
        env = {f"MUSTER_{name.upper()}": value for name, value in facts.items() if value}
        log = self.folder / "process.log"
        launch = Launch(program.command or _DEMONSTRATION, trust=self.preset, cwd=self.workspace, env=env, log=log)
        kind = CommandRunner if program.command and not program.speaks_frames else ProgramRunner
        self.runner = kind(launch, self.folder, program.turn_seconds, supervisor)
        self.brief = brief

    async def run_turn(self, text: str) -> TurnResult:
        """Runs one turn and logs it. Whatever goes wrong is a result."""
        assert self.runner
        log = OutputLog(self.folder / LOG)
        log.note("[turn begins]\n")
        try:
            result = self.stop or await self.runner.run_turn(text, log)
        except Exception as error:
            result = TurnResult("lost", f"the server could not run the turn: {error!r}")
        reply = result.output if self.handle else ""  # a command's was logged as it was printed
        log.note(f"\n[turn {result.kind}] {result.reason or reply}".removesuffix(" ") + "\n")
        self.last_outcome = result.kind
        return result

    def listed(self, has_report: bool) -> Session:
        """Gives the session's item in the host's list (DSP-5).

        It is running until its task's report is on the disk, so that no round finds it ended and undelivered. Later
        turns do not count, since they must not hold up the verdict.
        """
        return Session(
            session_id=self.id,
            title=self.title,
            blank=self.runner is None,
            running=self.runner is not None and (self.reply is None or not has_report),
            agent_preset=self.preset,
            projections=Projections(values=self.runner.usage if self.runner else Usage()),
        )
