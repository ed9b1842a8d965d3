"""Where a table lives between changes."""

import errno
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from muster.core.refusal import Code, Refusal
from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.ownership import Process
from muster.core.registry.table import Table
from muster.runtime import files
from muster.runtime.lock import GUARD, LOCK, Lock, LockSettings
from muster.runtime.processes import liveness

__all__ = ["FileStore", "LockSettings", "MemoryStore", "Store"]

_DEFAULTS = LockSettings()


class Store(Protocol):
    def read(self) -> Table:
        """The table as it is now. This never waits for a writer."""

    def update(self, change: Callable[[Table], Table]) -> Table:
        """Calls `change` once, on the latest table, while nobody else can write. Saves and returns its result.

        It blocks, and is safe from any thread. If it raises, the table is as it was.
        """


class MemoryStore:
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

    def read(self) -> Table:
        return _load(self.path)

    def update(self, change: Callable[[Table], Table]) -> Table:
        path = self._real_path()
        lock = Lock(str(path), self.settings)
        with lock.held() as held:
            if held.follows_a_crash or not self._has_swept:
                self._has_swept = True
                _sweep(lock)
            before = _load(path)
            if foreign := foreign_format(before):
                raise Refusal(Code.NOT_A_TABLE, f"{self.path}: {foreign}")
            after = change(before)
            if len(after.to_bytes()) > files.MAX_TABLE_BYTES:
                raise files.too_large(self.path)
            if after.to_bytes() != before.to_bytes():
                files.replace_file(path, after.to_bytes(), mode=self._mode, last_check=held.confirm)
        return after

    def _real_path(self) -> Path:
        """Every name of one table has to lead to one lock."""
        if self.path.exists() and not self.path.is_file():
            raise OSError(errno.EINVAL, "a table has to be a regular file", str(self.path))
        return Path(os.path.realpath(self.path)) if self.path.is_symlink() else self.path.absolute()


def _load(path: Path) -> Table:
    try:
        return files.read_table(path)
    except FileNotFoundError:
        return Table()


def _sweep(lock: Lock) -> None:
    """Removes what dead writers left. The change that we came for does not depend on it."""
    folder, table = os.path.split(lock.table)
    with suppress(OSError):
        for name in [name for name in os.listdir(folder) if name.startswith(table + ".")]:
            with suppress(OSError):
                if (pid := files.writer_of(name, table)) and liveness(Process(pid)) == "dead":
                    os.unlink(os.path.join(folder, name))
                elif name.endswith(GUARD) and name.replace(GUARD, "") == table + LOCK:
                    with lock.attempt(os.path.join(folder, name)):
                        pass  # only taking a guard can remove it safely
