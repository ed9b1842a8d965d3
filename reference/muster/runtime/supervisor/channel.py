"""Reads and writes a socket or a pipe, and never blocks (SUP-3).

An asyncio transport would not do: it discards unread bytes when a write fails (SUP-35), and cannot be read out on
demand (SUP-23). Either would lose the result that a worker wrote just before it exited.
"""

import asyncio
import os
from collections.abc import Callable

Receiver = Callable[[bytes], None]

_CHUNK = 1 << 16
# This is more than a pipe or socket holds. Without a bound, a process that we may not signal could feed us for ever.
_DRAIN_CHUNKS = 256


class Channel:
    """Takes over a descriptor, and hands `receiver` each chunk that it reads. An empty one is the end of the stream."""

    def __init__(self, descriptor: int, receiver: Receiver) -> None:
        self._descriptor = descriptor
        self._receiver = receiver
        self._is_open = True
        self._unsent = bytearray()
        self._loop = asyncio.get_running_loop()
        os.set_blocking(descriptor, False)
        self._loop.add_reader(descriptor, self._read)

    def send(self, data: bytes) -> None:
        if self._is_open:
            self._unsent += data
            self._write()

    def drain(self) -> None:
        """Reads all that has arrived, unless the receiver closes the channel first."""
        for _ in range(_DRAIN_CHUNKS):
            if not (self._is_open and self._read()):
                break

    def close(self) -> None:
        self._is_open = False
        self._loop.remove_reader(self._descriptor)
        self._loop.remove_writer(self._descriptor)
        os.close(self._descriptor)

    def _read(self) -> bool:
        """Reads one chunk, and tells whether there may be more."""
        try:
            chunk = os.read(self._descriptor, _CHUNK)
        except BlockingIOError:
            return False
        except OSError:
            chunk = b""
        if not chunk:
            self._loop.remove_reader(self._descriptor)
        self._receiver(chunk)
        return bool(chunk)

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self._descriptor, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # reading will come to the end of the stream, after what is still on its way (SUP-35)
        if self._unsent:
            self._loop.add_writer(self._descriptor, self._write)
        else:
            self._loop.remove_writer(self._descriptor)
