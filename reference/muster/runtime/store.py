"""Keeps a table between changes: in a file under its lock, or in memory."""

import errno
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from muster.core import operations
from muster.core.lock.writer import LockSettings, Writer, read_table
from muster.core.registry.table import Table
from muster.runtime.files import is_link, resolve_links
from muster.runtime.lock import Disk
from muster.runtime.processes import this_process

__all__ = ["FileStore", "LockSettings", "MemoryStore", "Store"]

_DEFAULTS = LockSettings()


class Store(Protocol):
    def read(self) -> Table:
        """Reads the table as it is now. This never waits for a writer."""

    def update(self, change: Callable[[Table], Table]) -> Table:
        """Calls `change` once, on the latest table, while nobody else can write. Saves and returns its result.

        It blocks, and is safe from any thread. If it raises, the table is as it was, and a later call can succeed
        (LCK-40).
        """


class MemoryStore:
    """Keeps the table in memory, for an engine with no file (ENG-41)."""

    def __init__(self, table: Table | None = None) -> None:
        self._table = table or Table()
        self._lock = threading.Lock()

    def read(self) -> Table:
        return self._table

    def update(self, change: Callable[[Table], Table]) -> Table:
        with self._lock:
            self._table = change(self._table)
            return self._table


class FileStore:
    """Raises `OSError` if the disk fails it, and `Refusal` with `lock-timeout`, `lock-lost` or `not-a-table`.

    If it has to create the file, that gets `mode`, less the umask.
    """

    def __init__(self, path: str | Path, settings: LockSettings = _DEFAULTS, mode: int = 0o666) -> None:
        self.path = Path(path)
        self.settings = settings
        self._mode = mode
        self._has_swept = False
        self._last_seen = Table()

    def read(self) -> Table:
        self._last_seen = table = operations.run(read_table(), Disk(self.path, self._mode, self._last_seen).take)
        return table

    def update(self, change: Callable[[Table], Table]) -> Table:
        path = self._real_path()
        writer = Writer(str(path), this_process(), self.settings, sweeps=not self._has_swept)
        self._last_seen = table = operations.run(writer.update(change), Disk(path, self._mode, self._last_seen).take)
        self._has_swept = True
        return table

    def _real_path(self) -> Path:
        """Follows links, since every name of one table has to lead to one lock (LCK-33). No path is cut (LCK-37)."""
        if self.path.exists() and not self.path.is_file():
            raise OSError(errno.EINVAL, "a table has to be a regular file", str(self.path))
        return Path(resolve_links(self.path)) if is_link(self.path) else self.path.absolute()
