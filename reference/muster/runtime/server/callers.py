"""Who is asking, and the requests that wait on their behalf."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from muster.core.dispatcher.messages import Failed
from muster.core.refusal import Code, Refusal
from muster.core.server.routes import TRY_AGAIN
from muster.runtime.dispatcher.connections import connection_limit
from muster.runtime.server.session import ProcessSession, wake

# No event tells a server that a client has left, or that another server has written to the folder.
_GLANCE_SECONDS = 1


class Caller(NamedTuple):
    """A worker, or with no `session`, the operator."""

    session: ProcessSession | None
    has_left: Callable[[], bool]

    @property
    def wid(self) -> str | None:
        return self.session.wid if self.session else None

    @property
    def session_id(self) -> str | None:
        return self.session.id if self.session else None

    @property
    def lineage(self) -> tuple[str, ...]:
        """Gives the ancestors of a worker that this caller spawns."""
        return (self.session.wid, *self.session.ancestors) if self.session else ()


class Waits:
    """Holds requests until something has happened. They get half of the connections, so others are always served."""

    def __init__(self, news: asyncio.Event) -> None:
        self.is_closed = False
        self._news = news
        self._room = connection_limit() // 2

    def close(self) -> None:
        self.is_closed = True
        wake(self._news)

    @contextmanager
    def holding(self) -> Iterator[None]:
        if self._room <= 0:
            raise Failed(TRY_AGAIN, Code.BUSY, "too many requests are waiting on this server; try again in a moment")
        self._room -= 1
        try:
            yield
        finally:
            self._room += 1

    async def until(
        self, caller: Caller, holds: Callable[[], object], seconds: float, news: asyncio.Event | None = None
    ) -> None:
        """Returns when `holds`, with nothing awaited since, or when the time is up. Refuses if the caller has left."""
        if holds() or seconds <= 0:
            return
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        with self.holding():
            while not (holds() or self.is_closed) and (left := deadline - loop.time()) > 0:
                await self.next_news(caller, left, news)

    async def next_news(self, caller: Caller, seconds: float, news: asyncio.Event | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, _GLANCE_SECONDS)):
                await (news or self._news).wait()
        if caller.has_left():
            raise Refusal(Code.BUSY, "the client has left")
