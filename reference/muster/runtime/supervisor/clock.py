"""The clock by which workers are timed."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from muster.core.supervisor.pauses import LOOK_SECONDS, RunningTime

_CATCH_UP_SECONDS = 0.05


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
        return self._running.look(asyncio.get_running_loop().time())

    def call_later(self, delay: float, callback: Callable[[], None], /) -> Timer:
        return _Timer(self, self.time() + delay, callback)


class _Timer:
    def __init__(self, clock: RunningClock, due: float, callback: Callable[[], None]) -> None:
        self._clock = clock
        self._due = due
        self._callback = callback
        self._wait(due - clock.time())

    def cancel(self) -> None:
        self._next_look.cancel()

    def _wait(self, seconds: float) -> None:
        self._next_look = asyncio.get_running_loop().call_later(min(seconds, LOOK_SECONDS), self._look)

    def _look(self) -> None:
        loop = asyncio.get_running_loop()
        if (left := self._due - self._clock.time()) > 0:
            self._wait(left)
        elif loop.time() - self._next_look.when() > LOOK_SECONDS:
            # The time ran out as a pause began. What came during the pause is read first.
            self._next_look = loop.call_later(_CATCH_UP_SECONDS, self._callback)
        else:
            self._callback()
