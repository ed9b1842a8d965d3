"""A view of one worker's events, for `with` and `async for`."""

import asyncio
from typing import Self

from muster.core.frames.envelope import Display
from muster.core.supervisor.views import EventQueue


class View(EventQueue):
    """`async for` waits for events, and ends once the view is closed and has been read out."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._news = asyncio.Event()

    def show(self, event: Display) -> None:
        super().show(event)
        self._news.set()

    def close(self) -> None:
        super().close()
        self._news.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Display:
        while not self._events:
            if self.is_closed:
                raise StopAsyncIteration
            self._news.clear()
            await self._news.wait()
        return self._events.popleft()
