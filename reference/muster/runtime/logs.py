"""Logs for people: one line for each event, in a file of bounded size."""

from contextlib import suppress
from pathlib import Path

from muster.core.registry.stamps import format_stamp
from muster.core.registry.text import fold, well_formed
from muster.runtime.files import write_all

_LINE_LIMIT = 2000


def one_line(event: str) -> str:
    return fold(well_formed(event), _LINE_LIMIT, " ")


class Log:
    """A full file becomes `<name>.1`, in place of the one before. With no path, nothing is written."""

    def __init__(self, path: str | Path | None, max_bytes: int = 5 << 20) -> None:
        self._path = Path(path) if path else None
        self._max_bytes = max_bytes

    def write(self, now: int, *events: str) -> None:
        """Never fails: no decision may depend on a log."""
        with suppress(OSError):
            self.append(now, *events)

    def append(self, now: int, *events: str) -> None:
        """Raises `OSError` if the lines were not written."""
        if not (self._path and events):
            return
        stamp = format_stamp(now)
        lines = "".join(f"{stamp} {one_line(event)}\n" for event in events)
        with suppress(OSError):
            if self._path.is_file() and self._path.stat().st_size >= self._max_bytes:
                self._path.replace(f"{self._path}.1")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab", buffering=0) as file:  # one append, so that processes do not mix their lines
            write_all(file, lines.encode())
