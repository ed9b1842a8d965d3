"""Pipes to and from child processes, which never block the event loop."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Self

from muster.runtime.supervisor.channel import Channel, Receiver

MAX_LOG_BYTES = 32 << 20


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


@contextmanager
def pipe_to(receivers: Sequence[Receiver]) -> Iterator[tuple[int, int]]:
    """Gives both ends of a pipe, and passes on all that is written to it. The writing end is the caller's to close."""

    def pass_on(chunk: bytes) -> None:
        if chunk:
            for receive in receivers:
                receive(chunk)

    readable, writable = os.pipe()
    with closing(Channel(readable, pass_on)) as channel:
        yield readable, writable
        channel.drain()


class OutputLog:
    """Appends up to MAX_LOG_BYTES of a worker's output to a private file. No outcome may depend on that."""

    def __init__(self, path: str | Path) -> None:
        self._path = os.path.abspath(path)
        self._room = MAX_LOG_BYTES

    @classmethod
    def create(cls, path: str | Path) -> Self:
        """Makes the file at once if it is missing, and raises `OSError` if it cannot be written."""
        log = cls(path)
        log._append(b"")
        return log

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
