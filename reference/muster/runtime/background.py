"""Runs short pieces of work to their end, whatever becomes of whoever started them."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def start_task(work: Coroutine[object, object, T], running: set[asyncio.Task[Any]]) -> asyncio.Task[T]:
    """Starts a task, and keeps it in `running` until it ends. The event loop alone would not keep it alive."""
    task = asyncio.create_task(work)
    running.add(task)
    task.add_done_callback(running.discard)
    return task


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[object]] = set()

    def start(self, work: Coroutine[object, object, T]) -> asyncio.Future[T]:
        """Starts the work. Cancelling the future that this returns does not stop it."""
        return asyncio.shield(start_task(work, self._tasks))

    async def finished(self) -> None:
        """Returns once no work is left, not even any that was started meanwhile."""
        await asyncio.sleep(0)  # a task that has just been woken may be about to start one
        while self._tasks:
            await asyncio.wait(self._tasks)
            await asyncio.sleep(0)
