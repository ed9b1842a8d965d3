"""Starts workers, and sees to it that none outlives it."""

import asyncio
import uuid
from typing import Self

from muster.core.refusal import Code, Refusal
from muster.core.supervisor.handle import Timing
from muster.runtime.supervisor.clock import Clock, RunningClock
from muster.runtime.supervisor.handle import Launch, WorkerHandle
from muster.runtime.supervisor.trees import Launcher


class Supervisor:
    """`workers` has the handles that are not final. Sockets are made beneath `folder`, or the temporary folder."""

    def __init__(self, timing: Timing | None = None, *, folder: str | None = None, clock: Clock | None = None) -> None:
        self.workers: dict[str, WorkerHandle] = {}
        self._timing = timing or Timing()
        self._folder = folder
        self.clock = clock or RunningClock()
        self.launcher = Launcher(self._timing.tool_ms / 1000)
        self._is_closed = False

    def spawn(self, launch: Launch, worker_id: str | None = None) -> WorkerHandle:
        """Returns at once, with a handle that is STARTING, or FAILED if no process could be asked for."""
        name = worker_id or uuid.uuid4().hex
        if self._is_closed:
            raise Refusal(Code.WRONG_STATE, "the supervisor has been closed")
        if name in self.workers:
            raise Refusal(Code.DUPLICATE, f"the worker {name!r} is already running")
        self.workers[name] = handle = WorkerHandle(name, self._timing, self.clock, lambda: self.workers.pop(name))
        handle.launch(self.launcher, launch, self._folder)
        return handle

    async def start(self, launch: Launch, worker_id: str | None = None) -> WorkerHandle:
        """Returns once the worker is ready."""
        handle = self.spawn(launch, worker_id)
        try:
            await handle.ready()
        except asyncio.CancelledError:
            handle.kill()  # nobody is left to hold it
            raise
        return handle

    async def close(self) -> None:
        """Shuts all workers down together. If it is cancelled, it kills them."""
        self._is_closed = True
        try:
            await asyncio.gather(*(handle.shutdown() for handle in self.workers.values()))
        finally:
            self.kill()
            self.launcher.close()

    def kill(self) -> None:
        for handle in self.workers.values():
            handle.kill()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
