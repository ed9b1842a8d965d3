"""A read-only view of one worker's events."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Self

from muster.core.frames.envelope import Display


class View:
    """Keeps the newest `size` events that are unread. `async for` ends once it is closed and has been read out."""

    def __init__(self, size: int, on_close: Callable[["View"], None]) -> None:
        self.dropped = 0
        self._events: deque[Display] = deque(maxlen=size)
        self._on_close = on_close
        self._is_closed = False
        self._news = asyncio.Event()

    def show(self, event: Display) -> None:
        if len(self._events) == self._events.maxlen:
            self.dropped += 1
        self._events.append(event)
        self._news.set()

    def take(self) -> list[Display]:
        """All that is unread, without waiting."""
        events = list(self._events)
        self._events.clear()
        return events

    def close(self) -> None:
        self._is_closed = True
        self._news.set()
        self._on_close(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Display:
        while not self._events:
            if self._is_closed:
                raise StopAsyncIteration
            self._news.clear()
            await self._news.wait()
        return self._events.popleft()
