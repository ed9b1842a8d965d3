"""Keeps HTTP clients from using up the descriptors that workers, reports and the table need."""

import asyncio
import resource
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from muster.runtime.supervisor.clock import RunningClock, Timer

MAX_CONNECTIONS = 256  # DSP-69
IDLE_SECONDS = 30

# A client has this long to send its request, even if its place is needed.
_GRACE_SECONDS = 0.5
_RETRY_SECONDS = 0.05


def connection_limit() -> int:
    return min(MAX_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 8)


class _Idle(NamedTuple):
    since: float
    timer: Timer


class Connections:
    """Bounds the open connections. One is idle unless a whole request of an admitted client is being served on it.

    An idle connection is closed after IDLE_SECONDS, or as soon as it is the oldest and its place is needed. So a client
    that is silent, slow or without the token can keep nobody else out.
    """

    def __init__(self) -> None:
        self._limit = connection_limit()
        self._clock = RunningClock()
        self._idle: dict[asyncio.Transport, _Idle] = {}  # oldest first
        self._serving = 0

    async def accept(self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
        """Accepts connections until it is cancelled. It takes one at a time, so that the bound always holds."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        try:
            while True:
                try:
                    peer, _ = await loop.sock_accept(listener)
                    transport, _ = await loop.connect_accepted_socket(protocol, peer)
                except OSError:  # the process is out of descriptors, or the client has left
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                self._note_idle(transport)
                while not self._make_room():  # new clients wait in the system's queue
                    await asyncio.sleep(_RETRY_SECONDS)
        finally:
            for idle in self._idle.values():
                idle.timer.cancel()

    @contextmanager
    def serving(self, transport: asyncio.Transport | None) -> Iterator[None]:
        """Keeps a connection open while its request is served, however long that takes."""
        if transport not in self._idle:  # the client has left, or another program accepted it
            yield
            return
        self._idle.pop(transport).timer.cancel()
        self._serving += 1
        try:
            yield
        finally:
            self._serving -= 1
            self._note_idle(transport)

    def _make_room(self) -> bool:
        """Closes the oldest idle connections until there is room for one more, and tells whether there is."""
        for transport in list(self._idle):
            if transport.is_closing() and not transport.get_write_buffer_size():
                self._close(transport)
        while len(self._idle) + self._serving >= self._limit:
            oldest = next(iter(self._idle), None)
            if oldest is None or self._clock.time() - self._idle[oldest].since < _GRACE_SECONDS:
                return False
            self._close(oldest)
        return True

    def _note_idle(self, transport: asyncio.Transport) -> None:
        timer = self._clock.call_later(IDLE_SECONDS, lambda: self._close(transport))
        self._idle[transport] = _Idle(self._clock.time(), timer)

    def _close(self, transport: asyncio.Transport) -> None:
        self._idle.pop(transport).timer.cancel()
        transport.abort()
