"""Logs for people: one line for each event, in a file of bounded size."""

import os
from contextlib import suppress
from io import FileIO
from pathlib import Path

from muster.core.registry.stamps import format_stamp
from muster.core.registry.text import fold, well_formed
from muster.runtime.files import write_all

TORN = " [torn]"

_LINE_LIMIT = 2000


def one_line(event: str) -> str:
    return fold(well_formed(event), _LINE_LIMIT, " ")


class Log:
    """A full file becomes `<name>.1`, in place of the one before. With no path, nothing is written."""

    def __init__(self, path: str | Path | None, max_bytes: int = 5 << 20) -> None:
        self._path = Path(path) if path else None
        self._max_bytes = max_bytes

    def write(self, now: int, *events: str) -> None:
        """Appends a line for each event. It never fails, since no decision may depend on a log (ENG-37)."""
        if not (self._path and events):
            return
        with suppress(OSError):
            if self._path.is_file() and self._path.stat().st_size >= self._max_bytes:  # ENG-72, DSP-67
                self._path.replace(f"{self._path}.1")
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            append_events(self._path, now, *events)


def append_events(path: Path, now: int, *events: str) -> None:
    """Appends a stamped line for each event, or raises `OSError`."""
    stamp = format_stamp(now)
    append_lines(path, "".join(f"{stamp} {one_line(event)}\n" for event in events).encode())


def append_lines(path: Path, lines: bytes) -> None:
    """Appends whole lines, or raises `OSError`. A new file is private, as events quote replies."""
    with FileIO(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        size = os.fstat(file.fileno()).st_size
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # an earlier write was cut short (DSP-52)
            lines = f"{TORN}\n".encode() + lines
        write_all(file, lines)  # in one append, so that processes do not mix their lines
