"""A worker's listener and its connections, on sockets that never block (SUP-3).

An asyncio transport would not do: it discards unread bytes when a write fails (SUP-35), and cannot be read out on
demand (SUP-23). Either would lose the result that a worker wrote just before it exited.
"""

import asyncio
import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from muster.runtime.supervisor.pipes import CHUNK, DRAIN_CHUNKS

# A socket's whole path has at most 103 bytes on macOS (SUP-9).
_LONGEST_FOLDER = 80


@contextmanager
def listening(folder: str | None, on_peer: Callable[[socket.socket], None]) -> Iterator[str]:
    """Listens in a new folder that no other user can enter (SUP-9), and gives the socket's path."""

    def accept() -> None:
        with suppress(OSError):
            on_peer(listener.accept()[0])

    if not folder:
        folder = tempfile.gettempdir() if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER else "/tmp"
    loop = asyncio.get_running_loop()
    with ExitStack() as stack:
        private = tempfile.mkdtemp(prefix="muster-", dir=folder)
        stack.callback(shutil.rmtree, private, ignore_errors=True)
        path = os.path.abspath(f"{private}/socket")
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.setblocking(False)
        listener.bind(path)
        listener.listen()
        loop.add_reader(listener, accept)
        stack.callback(loop.remove_reader, listener)
        yield path


class Channel:
    """Hands `receiver` each chunk that it reads. An empty one is the end of the stream."""

    def __init__(self, peer: socket.socket, receiver: Callable[[bytes], None]) -> None:
        self._receiver = receiver
        self._socket = peer
        self._unsent = bytearray()
        self._loop = asyncio.get_running_loop()
        peer.setblocking(False)
        self._loop.add_reader(peer, self._read)

    def send(self, frame: bytes) -> None:
        self._unsent += frame
        self._write()
        if self._unsent:
            self._loop.add_writer(self._socket, self._write_rest)

    def drain(self) -> None:
        """Reads all that has arrived, unless the receiver closes the channel first."""
        for _ in range(DRAIN_CHUNKS):
            if self._socket.fileno() < 0 or not self._read():
                break

    def close(self) -> None:
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        self._socket.close()

    def _read(self) -> bool:
        try:
            chunk = self._socket.recv(CHUNK)
        except BlockingIOError:
            return False
        except OSError:
            chunk = b""
        self._receiver(chunk)
        return True

    def _write(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # reading will come to the end of the stream, after what is still on its way (SUP-35)

    def _write_rest(self) -> None:
        self._write()
        if not self._unsent:
            self._loop.remove_writer(self._socket)
