"""A clock that moves only when the suite says so."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(eq=False)
class _Timer:
    due_ms: int
    callback: Callable[[], None]

    def cancel(self) -> None:
        self.callback = lambda: None


class ManualClock:
    def __init__(self) -> None:
        self.now_ms = 0
        self._timers: list[_Timer] = []

    def time(self) -> float:
        return self.now_ms / 1000

    def call_later(self, delay: float, callback: Callable[[], None]) -> _Timer:
        self._timers.append(_Timer(self.now_ms + round(delay * 1000), callback))
        return self._timers[-1]

    async def sleep(self, delay: float) -> None:
        is_due = asyncio.Event()
        self.call_later(delay, is_due.set)
        await is_due.wait()

    def advance(self, ms: int) -> None:
        end_ms = self.now_ms + ms
        while due := [timer for timer in self._timers if timer.due_ms <= end_ms]:
            first = min(due, key=lambda timer: timer.due_ms)
            self._timers.remove(first)
            self.now_ms = first.due_ms
            first.callback()
        self.now_ms = end_ms
