"""The clock by which workers are timed."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from muster.core.supervisor.pauses import LOOK_SECONDS, RunningTime, next_look


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    """Tells a monotonic time, in seconds, and runs timers by it. An event loop is one."""

    def time(self) -> float: ...
    def call_later(self, delay: float, callback: Callable[[], None], /) -> Timer: ...


class RunningClock:
    """Stands still while this process is paused, or its event loop is held up (SUP-36).

    It knows that the loop runs because its timers look at it often. So it measures only while one of them is set.
    """

    def __init__(self) -> None:
        self._running = RunningTime()

    def time(self) -> float:
        """Follows the loop's clock, which is monotonic (SUP-45)."""
        return self._running.look(asyncio.get_running_loop().time())

    def call_later(self, delay: float, callback: Callable[[], None], /) -> Timer:
        """Takes a delay of any length, since the loop is only ever asked to wait for the next look (SUP-43)."""
        return _Timer(self, self.time() + delay, callback)


class _Timer:
    def __init__(self, clock: RunningClock, due: float, callback: Callable[[], None]) -> None:
        self._clock = clock
        self._due = due
        self._callback = callback
        self._look_at = asyncio.get_running_loop().call_later(min(due - clock.time(), LOOK_SECONDS), self._look, False)

    def cancel(self) -> None:
        self._look_at.cancel()

    def _look(self, has_caught_up: bool) -> None:
        loop, left = asyncio.get_running_loop(), self._due - self._clock.time()
        if delay := next_look(left, loop.time() - self._look_at.when(), has_caught_up):
            self._look_at = loop.call_later(delay, self._look, left <= 0)
        else:
            self._callback()
