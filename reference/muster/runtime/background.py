"""Runs short pieces of work to their end, whatever becomes of whoever started them."""

import asyncio
from collections.abc import Coroutine
from typing import TypeVar

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[object]] = set()

    def start(self, work: Coroutine[object, object, T]) -> asyncio.Future[T]:
        """Starts the work. Cancelling the future that this returns does not stop it."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return asyncio.shield(task)

    async def finished(self) -> None:
        """Returns once no work is left, not even any that was started meanwhile."""
        await asyncio.sleep(0)  # a task that has just been woken may be about to start one
        while self._tasks:
            await asyncio.wait(self._tasks)
            await asyncio.sleep(0)
