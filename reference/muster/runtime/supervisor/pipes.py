"""Pipes to and from child processes, which never block the event loop."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

MAX_LOG_BYTES = 32 << 20

CHUNK = 1 << 16
# This is more than a pipe or socket holds. Without a bound, a process that we may not signal could feed us for ever.
DRAIN_CHUNKS = 256


@contextmanager
def pipe_holding(data: bytes) -> Iterator[int]:
    """Gives the reading end of a pipe that yields `data`, and then ends. The reader may be slow, or never read."""
    readable, writable = os.pipe()
    try:
        os.set_blocking(writable, False)
        if rest := data[os.write(writable, data) :]:
            os.set_blocking(writable, True)
            Thread(target=_write_and_close, args=(writable, rest), daemon=True).start()
        else:
            os.close(writable)
        yield readable
    finally:
        os.close(readable)


def _write_and_close(descriptor: int, data: bytes) -> None:
    with suppress(BrokenPipeError), open(descriptor, "wb") as pipe:
        pipe.write(data)


class OutputPipe:
    """Passes on to each receiver whatever a child writes to `writable`, which is the caller's to close."""

    def __init__(self, *receivers: Callable[[bytes], None]) -> None:
        self.readable, self.writable = os.pipe()
        self._receivers = receivers
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self.readable, False)
        self._loop.add_reader(self.readable, self._read)

    def close(self) -> None:
        """Passes on what is still in the pipe, and closes it."""
        for _ in range(DRAIN_CHUNKS):
            if not self._read():
                break
        self._loop.remove_reader(self.readable)
        os.close(self.readable)

    def _read(self) -> bool:
        try:
            chunk = os.read(self.readable, CHUNK)
        except BlockingIOError:
            return False
        if chunk:
            for receive in self._receivers:
                receive(chunk)
        else:
            self._loop.remove_reader(self.readable)
        return bool(chunk)


class OutputLog:
    """Appends up to MAX_LOG_BYTES of a worker's output to a private file. No outcome may depend on that."""

    def __init__(self, path: str | Path) -> None:
        self._path = os.path.abspath(path)
        self._room = MAX_LOG_BYTES

    def create(self) -> None:
        """Makes the file if it is missing, and raises `OSError` if it cannot be written."""
        self._append(b"")

    def write(self, output: bytes) -> None:
        if self._room > 0:
            kept, self._room = output[: self._room], self._room - len(output)
            with suppress(OSError):
                self._append(kept if self._room > 0 else kept + b"\n[the log is full]\n")

    def note(self, text: str) -> None:
        """Appends text that is known to be of bounded size, even to a log that is full."""
        with suppress(OSError):
            self._append(text.encode(errors="replace"))

    def _append(self, data: bytes) -> None:
        with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(data)
