"""A connection on a socket that never blocks.

An asyncio transport would not do: it discards unread bytes when a write fails, and cannot be read out on demand.
Either would lose the result that a worker wrote just before it exited.
"""

import asyncio
import socket
from collections.abc import Callable

from muster.core.connection import Connection
from muster.core.frames.envelope import Message

_CHUNK = 1 << 16
# More than a socket can hold. Without a bound, a process that left the worker's group could feed us for ever.
_DRAIN_CHUNKS = 256

Receiver = Callable[["Channel", list[Message]], None]


class Channel:
    """Calls `receiver` after each read, which is the last if `connection.failure` is set."""

    def __init__(self, peer: socket.socket, connection: Connection, receiver: Receiver) -> None:
        self.connection = connection
        self.receiver = receiver
        self._socket = peer
        self._unsent = bytearray()
        self._loop = asyncio.get_running_loop()
        peer.setblocking(False)
        self._loop.add_reader(peer, self._read)

    @property
    def is_open(self) -> bool:
        return self._socket.fileno() >= 0

    def send(self, frame: bytes) -> None:
        if self.is_open:
            self._unsent += frame
            self._write()
            if self._unsent:
                self._loop.add_writer(self._socket, self._write_rest)

    def drain(self) -> None:
        """Reads all that has arrived."""
        for _ in range(_DRAIN_CHUNKS):
            if not (self.is_open and self._read()):
                break

    def close(self) -> None:
        if self.is_open:
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket.close()

    def _read(self) -> bool:
        try:
            chunk = self._socket.recv(_CHUNK)
        except BlockingIOError:
            return False
        except OSError:
            chunk = b""
        if not chunk:
            self.connection.end()
        self.receiver(self, self.connection.feed(chunk))
        return True

    def _write(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # reading will come to the end of the stream, after what is still on its way

    def _write_rest(self) -> None:
        self._write()
        if not self._unsent:
            self._loop.remove_writer(self._socket)
