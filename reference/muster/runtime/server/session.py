"""One session of a server: its task, its mail, and the log of its turns."""

import asyncio
import sys
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import msgspec

from muster.core.dispatcher.sessions import Projections, Session, Usage
from muster.core.registry.row import Row
from muster.core.server.messages import LiveState, Plan
from muster.core.server.results import TurnResult
from muster.runtime.server.access import BASE_VARIABLE
from muster.runtime.server.feed import Feed
from muster.runtime.server.records import LOG
from muster.runtime.server.runners import CommandRunner, ProgramRunner
from muster.runtime.supervisor import Launch, State, Supervisor, WorkerHandle
from muster.runtime.supervisor.pipes import OutputLog

_DEMONSTRATION = sys.executable, "-P", "-m", "muster.runtime.server.demo_worker"


class Program(msgspec.Struct, frozen=True):
    """Says what every worker runs. With no command, that is the demonstration worker."""

    command: Sequence[str] = ()
    speaks_frames: bool = False
    turn_seconds: float | None = None


def wake(waiters: asyncio.Event) -> None:
    """Wakes those that wait now. Whoever comes later waits for the next time."""
    waiters.set()
    waiters.clear()


class _FollowedLog(OutputLog):
    def __init__(self, path: Path, followers: asyncio.Event) -> None:
        super().__init__(path)
        self._followers = followers

    def write(self, output: bytes) -> None:
        super().write(output)
        wake(self._followers)

    def note(self, text: str) -> None:
        super().note(text)
        wake(self._followers)


class ProcessSession:
    """Holds what a server knows of one session.

    It gets its `row` when it is named, and its `runner` with its brief. The brief's turn is the task, and has ended
    once there is a `reply`, even an empty one. `mail` has the texts of the turns to come. `stop` says why the session
    was stopped, until a message from above starts it again. `driver` runs while there is a turn to take.
    """

    def __init__(self, session_id: str, folder: Path, workspace: str | None, preset: str) -> None:
        self.id = session_id
        self.folder = folder
        self.workspace = workspace
        self.preset = preset
        self.title = ""
        self.row: Row | None = None
        self.ancestors: tuple[str, ...] = ()  # their wids, the parent's first
        self.lenders: set[str] = set()  # the workers that waited for it while it was queued
        self.token = ""
        self.runner: CommandRunner | ProgramRunner | None = None
        self.brief: str | None = None
        self.reply: str | None = None
        self.mail: deque[str] = deque()
        self.collected: set[str] = set()  # the workers whose results a wait has given it
        self.stop: TurnResult | None = None
        self.driver: asyncio.Future[None] | None = None
        self.followers = asyncio.Event()
        self.last_outcome = ""
        self.is_archived = False
        self.is_receipt_logged = False

    @property
    def wid(self) -> str:
        return self.row.wid if self.row else ""

    @property
    def parent(self) -> str | None:
        return self.ancestors[0] if self.ancestors else None

    @property
    def sharers(self) -> tuple[str, ...]:
        """Gives the wids of the workers whose place under the cap it may use."""
        return (*self.ancestors, *self.lenders)

    @property
    def handle(self) -> WorkerHandle | None:
        return self.runner.handle if isinstance(self.runner, ProgramRunner) else None

    @property
    def plan(self) -> Plan | None:
        approval = self.handle.approval if self.handle else None
        return Plan(self.wid, approval.approval_id, approval.plan) if approval else None

    @property
    def usage(self) -> Usage:
        return self.runner.usage if self.runner else Usage()

    @property
    def has_process(self) -> bool:
        return self.runner is not None and self.runner.has_process

    @property
    def can_go_on(self) -> bool:
        return self.runner is not None and self.runner.can_go_on

    @property
    def has_turn(self) -> bool:
        """Tells whether a turn is under way, or is still to come."""
        return bool(self.driver or self.mail) or self.brief is not None

    @property
    def is_finished(self) -> bool:
        """Tells whether nothing more will happen by itself. A blank session waits, unless its spawn has given it up."""
        return (self.runner is not None or self.is_archived) and not (self.has_turn or self.has_process)

    @property
    def state(self) -> LiveState:
        if self.runner is None:
            return "gone" if self.is_archived else "starting"
        if not self.has_turn:
            return "idle" if self.can_go_on and not self.stop else "gone"
        if not self.driver:
            return "queued"
        if self.brief is not None or (self.handle and self.handle.state == State.STARTING):
            return "starting"
        return "waiting-for-approval" if self.plan else "in-turn"

    def begin(self, brief: str, program: Program, supervisor: Supervisor, base: Path) -> None:
        """Gives the session its task. A worker is told of a model only as far as one was chosen."""
        chosen = {name: self.row.get(name) for name in ("provider", "model", "effort")} if self.row else {}
        facts = {"wid": self.wid, "session": self.id, "parent": self.parent, "preset": self.preset, **chosen}
        env = {f"MUSTER_{name.upper()}": value for name, value in facts.items() if value} | {BASE_VARIABLE: str(base)}
        log = self.folder / "process.log"
        launch = Launch(program.command or _DEMONSTRATION, trust=self.preset, cwd=self.workspace, env=env, log=log)
        kind = CommandRunner if program.command and not program.speaks_frames else ProgramRunner
        self.runner = kind(launch, self.folder, program.turn_seconds, supervisor)
        self.brief = brief

    def note(self, line: str) -> None:
        """Adds a line of the server's to what `follow` shows."""
        _FollowedLog(self.folder / LOG, self.followers).note(f"{line}\n")

    async def run_turn(self, text: str, feed: Feed) -> TurnResult:
        """Runs one turn, and tells the log and the feed of it. Whatever goes wrong is a result."""
        assert self.runner
        self.note("[turn begins]")
        feed.tell("turn-start", self.wid)
        plans = asyncio.create_task(self._tell_of_plans(feed))
        try:
            result = self.stop or await self.runner.run_turn(text, _FollowedLog(self.folder / LOG, self.followers))
        except Exception as error:
            result = TurnResult("lost", f"the server could not run the turn: {error!r}")
        finally:
            plans.cancel()
        reply = result.output if self.handle else ""  # a command's was logged as it was printed
        self.note(f"\n[turn {result.kind}] {result.reason or reply}".removesuffix(" "))
        feed.tell("turn-end", self.wid, result.reason or "", outcome=result.kind)
        self.last_outcome = result.kind
        return result

    async def _tell_of_plans(self, feed: Feed) -> None:
        while self.handle:
            await self.handle.until(State.WAITING_APPROVAL)
            if not (plan := self.plan):
                return
            self.note(f"\n[waits for approval {plan.approval_id}] {plan.plan}")
            feed.tell("plan", self.wid, plan.plan, approval_id=plan.approval_id)
            await self.handle.until(State.RUNNING)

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
            projections=Projections(values=self.usage),
        )
