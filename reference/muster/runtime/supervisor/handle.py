"""Joins the core's `Handle` to a process, a socket and a clock. It passes events in, and carries out the effects.

Nothing here awaits between an event and its effects, so causes that arrive together cannot interleave (SUP-2).
"""

import asyncio
import secrets
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from muster.core.connection import Connection
from muster.core.frames.envelope import Approval
from muster.core.refusal import Refusal
from muster.core.supervisor import effects, views
from muster.core.supervisor.handle import Handle, State, Timing
from muster.core.supervisor.startup import DESCRIPTOR_VARIABLE
from muster.core.supervisor.turns import Outcome, Turn
from muster.runtime.supervisor.channel import Channel
from muster.runtime.supervisor.clock import Clock, Timer
from muster.runtime.supervisor.listener import private_listener
from muster.runtime.supervisor.pipes import OutputLog
from muster.runtime.supervisor.trees import Command, Launcher, ProcessTree
from muster.runtime.supervisor.view import View

T = TypeVar("T")


class Launch(Struct, frozen=True):
    """How to start a worker. `env` is added to ours. What it prints is appended to `log`, or goes to our stderr."""

    command: Sequence[str]
    trust: Any = None
    cwd: str | Path | None = None
    env: Mapping[str, str] = {}
    log: str | Path | None = None


class WorkerHandle:
    def __init__(self, worker_id: str, timing: Timing, clock: Clock, on_final: Callable[[], object]) -> None:
        self.worker_id = worker_id
        self._clock = clock
        self._on_final = on_final
        self._handle = Handle(worker_id, secrets.token_hex(32), timing, self._carry_out, self._now())  # SUP-6
        self._listener = ExitStack()
        self._channels: dict[Connection | None, Channel] = {}
        self._tree: ProcessTree | None = None
        self._timer: Timer | None = None
        self._timer_due = 0
        self._changed = asyncio.Event()

    # What is known

    @property
    def state(self) -> State:
        return self._handle.state

    @property
    def turn(self) -> Turn | None:
        return self._handle.turn

    @property
    def approval(self) -> Approval | None:
        return self._handle.approval

    @property
    def failure(self) -> Refusal | None:
        return self._handle.failure

    @property
    def forced(self) -> bool:
        return self._handle.forced

    @property
    def returncode(self) -> int | None:
        return self._handle.returncode

    @property
    def pid(self) -> int | None:
        return self._tree.pid if self._tree else None

    @property
    def survivors(self) -> list[int]:
        """Gives the pids of the tools that outlived the worker, since we are not allowed to signal them."""
        return self._tree.survivors if self._tree else []

    # Commands

    def run(self, text: str) -> Turn:
        with self._event():
            return self._handle.run(uuid.uuid4().hex, text)

    def approve(self, request_id: str, approval_id: str) -> None:
        with self._event():
            self._handle.answer(uuid.uuid4().hex, request_id, approval_id, None)

    def reject(self, request_id: str, approval_id: str, feedback: str = "") -> None:
        with self._event():
            self._handle.answer(uuid.uuid4().hex, request_id, approval_id, feedback)

    async def cancel(self, request_id: str | None) -> Outcome:
        """Returns how the turn ended, which may be by completing first. Its cancels share one wait (SUP-18)."""
        with self._event() as now:
            turn = self._handle.cancel(uuid.uuid4().hex, request_id, now)
        return await self._result(lambda: turn.cancel_result)

    def stop(self) -> None:
        """Begins to shut down, and does not wait."""
        with self._event() as now:
            self._handle.stop(now)

    async def shutdown(self) -> State:
        self.stop()
        return await self.until()

    def terminate(self) -> None:
        """Shuts down from the second stage on, and does not wait."""
        with self._event() as now:
            self._handle.terminate(now)

    def kill(self) -> None:
        """Shuts down from the last stage on, and does not wait."""
        with self._event() as now:
            self._handle.kill(now)

    def watch(self, size: int = views.DEFAULT_SIZE) -> View:
        view = View(size)
        self._handle.watch(view)
        return view

    # Waiting

    async def ready(self) -> None:
        """Returns once the worker has said `ready`. If it never does, refuses after the clean-up."""
        await self._result(lambda: self._handle.start_result)

    async def outcome(self, turn: Turn) -> Outcome:
        return await self._result(lambda: turn.outcome)

    async def until(self, *states: State) -> State:
        """Waits for one of these states, or a final one."""
        return await self._result(lambda: self.state if self.state in states or self._handle.is_final else None)

    async def _result(self, look: Callable[[], T | Refusal | None]) -> T:
        """Looks after each event until there is a result, and raises it if it is a refusal."""
        while (result := look()) is None:
            self._changed.clear()
            await self._changed.wait()
        if isinstance(result, Refusal):
            raise result
        return result

    # The process, the socket and the clock

    def launch(self, launcher: Launcher, launch: Launch, folder: str | None) -> None:
        """Starts the process. Only the supervisor calls this, and only once."""
        with self._event():
            try:
                path = self._listener.enter_context(private_listener(folder, self._accept))
                command = Command(
                    arguments=launch.command,
                    cwd=launch.cwd,
                    env=launch.env,
                    inherited={DESCRIPTOR_VARIABLE: self._handle.startup_record(path, launch.trust)},
                    stdout=[OutputLog.create(launch.log).write] if launch.log else [],
                    sees_our_death=True,
                )
                self._tree = launcher.start(command, self._notice_exit, self._notice_gone)
            except (OSError, ValueError, Refusal) as error:  # SUP-50
                self._notice_gone(str(error))

    def _notice_exit(self, returncode: int | None) -> None:
        with self._event():
            self._handle.exited(returncode)

    def _notice_gone(self, start_error: str | None) -> None:
        with self._event() as now:
            if start_error is not None:
                self._handle.cannot_start(start_error, now)
            elif not self._handle.has_exited:  # its keeper was killed
                self._handle.exited(None)
            self._handle.reap(now)
        self._on_final()

    def _accept(self, descriptor: int) -> None:
        peer = self._handle.accept()
        self._channels[peer] = Channel(descriptor, partial(self._receive, peer))

    def _receive(self, peer: Connection, chunk: bytes) -> None:
        with self._event() as now:
            self._handle.receive(peer, chunk, now)

    def _wake(self) -> None:
        self._timer = None
        with self._event():
            self._handle.wake()

    def _now(self) -> int:
        return round(self._clock.time() * 1000)

    @contextmanager
    def _event(self) -> Iterator[int]:
        """Gives the time for an event. After it, wakes whoever waits, and sets the timer for the handle's deadline.

        Every frame puts the deadline off. So a timer that is too early is left alone, and is set again when it rings.
        """
        yield self._now()
        self._changed.set()
        deadline = self._handle.deadline
        if self._timer and (deadline is None or deadline < self._timer_due):
            self._timer.cancel()
            self._timer = None
        if self._timer is None and deadline is not None:
            self._timer_due = deadline
            self._timer = self._clock.call_later(max(0, deadline - self._now()) / 1000, self._wake)

    def _carry_out(self, effect: effects.Effect) -> None:
        match effect:
            case effects.Write(peer, frame):
                self._channels[peer].send(frame)
            case effects.Drain(worker, then):
                if worker in self._channels:
                    self._channels[worker].drain()
                then(self._now())
            case effects.Close(peer):
                self._channels.pop(peer).close()
            case effects.StopListening():
                self._listener.close()
            case effects.Signal("SIGTERM") if self._tree:
                self._tree.terminate()
            case effects.Signal("SIGKILL") if self._tree:
                self._tree.kill()
