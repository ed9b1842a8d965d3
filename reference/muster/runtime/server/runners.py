"""The two ways to run a session's turns: a command that is started for each, or one lasting worker program.

Both runners have the same members:

- `run_turn` runs one turn. If that is stopped, or loses its process, it returns once the whole tree is gone.
- `stop` begins to end the tree, with SIGTERM and then SIGKILL. A turn that this cuts short has the result `why`.
- `kill` sends the tree SIGKILL, and `stopped` returns once a tree that was stopped between turns is gone.
- `has_process` tells whether there is a process that has not been told to stop, and `can_go_on` whether another turn
  can be run.
- `survivors` has the pids that outlived the last process, since we are not allowed to signal them.
"""

import asyncio
import json
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from muster.core.dispatcher.sessions import Usage
from muster.core.refusal import Refusal
from muster.core.server import results
from muster.core.server.results import Excerpt, TurnResult
from muster.runtime.supervisor import Launch, Outcome, State, Supervisor, View, WorkerHandle
from muster.runtime.supervisor.pipes import OutputLog
from muster.runtime.supervisor.trees import Command, ProcessTree

# A worker program that is asked to shut down has this long before SIGTERM.
_ASKING_SECONDS = 1


class _Runner:
    """Has what one session runs, and where. `folder` is the session's own, and not the one that it works in."""

    def __init__(self, launch: Launch, folder: Path, turn_seconds: float | None, supervisor: Supervisor) -> None:
        self.usage = Usage()
        self._launch = launch
        self._folder = folder
        self._turn_seconds = turn_seconds
        self._supervisor = supervisor
        self._stop: TurnResult | None = None


class CommandRunner(_Runner):
    """Runs the command once for each turn. The turn's text is its stdin, and its stdout is the reply."""

    can_go_on = True
    survivors: Sequence[int] = ()
    _tree: ProcessTree | None = None

    @property
    def has_process(self) -> bool:
        return self._tree is not None and self._stop is None

    async def run_turn(self, text: str, log: OutputLog) -> TurnResult:
        exact_copy = self._folder / "stdout.log"
        stdout = Excerpt(results.REPLY_BYTES, str(exact_copy))
        stderr = Excerpt(results.STDERR_BYTES, str(self._folder / "output.log"))
        command = Command(
            arguments=self._launch.command,
            cwd=self._launch.cwd,
            env=self._launch.env,
            stdin=text.encode(),
            stdout=[stdout.add, log.write, OutputLog(exact_copy).write],
            stderr=[stderr.add, log.write],
        )
        self._stop = None
        try:
            tree = await self._run(command)
        except (OSError, ValueError) as error:
            return TurnResult("failed", f"cannot start {self._launch.command[0]}: {error}")
        if tree.error:
            return TurnResult("failed", f"cannot start {tree.error}")
        self.survivors = tree.survivors
        stop = self._stop if tree.was_signalled or tree.returncode is None else None
        return results.command_result(tree.returncode, stop, stdout.text(), stderr.text())

    async def _run(self, command: Command) -> ProcessTree:
        is_gone = asyncio.Event()
        self._tree = tree = self._supervisor.launcher.start(command, lambda _: None, lambda _: is_gone.set())
        with ExitStack() as timers:
            if seconds := self._turn_seconds:
                timer = self._supervisor.clock.call_later(seconds, lambda: self.stop(results.overtime(seconds)))
                timers.callback(timer.cancel)
            await is_gone.wait()
        self._tree = None
        return tree

    def stop(self, why: TurnResult) -> None:
        if self._tree:
            self._stop = self._stop or why
            self._tree.end()

    def kill(self) -> None:
        if self._tree:
            self._tree.kill()

    async def stopped(self) -> None:
        """Returns at once, since a command has no process between turns."""


class ProgramRunner(_Runner):
    """Gives every turn to one process, which speaks frames and keeps the history (SUP-11)."""

    handle: WorkerHandle | None = None

    @property
    def has_process(self) -> bool:
        return self.handle is not None and self.handle.state not in (State.STOPPING, State.STOPPED, State.FAILED)

    @property
    def can_go_on(self) -> bool:
        """Tells whether the process lives. A new one would silently lack the old one's history."""
        return self.handle is None or self.has_process

    @property
    def survivors(self) -> list[int]:
        return self.handle.survivors if self.handle else []

    async def run_turn(self, text: str, log: OutputLog) -> TurnResult:
        self.handle = self.handle or self._supervisor.spawn(self._launch)
        try:
            outcome = await self._follow_turn(self.handle, text, log)
        except Refusal as refusal:
            outcome = Outcome("lost", str(refusal))
        await self.stopped()
        return results.program_result(outcome, self._stop, self.handle.failure)

    def stop(self, why: TurnResult) -> None:
        if self.handle and self.has_process:
            self._stop = why
            self.handle.stop()
            self._supervisor.clock.call_later(_ASKING_SECONDS, self.handle.terminate)

    def kill(self) -> None:
        if self.handle:
            self.handle.kill()

    async def stopped(self) -> None:
        if self.handle and not self.has_process:
            await self.handle.until()

    async def _follow_turn(self, handle: WorkerHandle, text: str, log: OutputLog) -> Outcome:
        await handle.ready()
        with handle.watch(size=4096) as view:
            turn = handle.run(text)
            recording = asyncio.create_task(self._record(view, log))
            timing = asyncio.create_task(self._time_turn(handle))
            outcome = await handle.outcome(turn)
            timing.cancel()
        await recording
        return outcome

    async def _time_turn(self, handle: WorkerHandle) -> None:
        """Stops a turn that has run for too long. The wait for an approval is not the worker's time."""
        if (limit := self._turn_seconds) is None:
            return
        clock, used = self._supervisor.clock, 0.0
        while await handle.until(State.RUNNING) == State.RUNNING:
            began = clock.time()
            timer = clock.call_later(limit - used, lambda: self.stop(results.overtime(limit)))
            try:
                await handle.until(State.WAITING_APPROVAL)
            finally:
                timer.cancel()
            used += clock.time() - began

    async def _record(self, view: View, log: OutputLog) -> None:
        async for event in view:
            if view.dropped:
                log.note(f"\n[{view.dropped} events came too fast to be logged]\n")
                view.dropped = 0
            if event.kind == "usage":
                with suppress(msgspec.ValidationError):
                    self.usage = results.merged_usage(self.usage, msgspec.convert(event.data, Usage))
            elif event.kind == "text" and isinstance(event.data, str):
                log.write(event.data.encode(errors="replace"))
            else:
                log.write(f"[{event.kind}] {json.dumps(event.data, ensure_ascii=False)}\n".encode(errors="replace"))
