"""Looks at a live table again and again, and has `muster.core.invariants.watching` judge it. It writes nothing."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path

import psutil

from muster.core.invariants.breach import Breach
from muster.core.invariants.watching import PATIENCE_SECONDS, Watch
from muster.runtime.files import MAX_TABLE_BYTES, size_of_regular, too_large

LOOK_SECONDS = 0.01
_SECOND_READING_SECONDS = 1.0  # two writes within one tick of the file system's clock can leave the same stamp

_Stamp = tuple[int, int, int] | None  # the inode, size and time of a file, or None if there is none


class _Version:
    """One version of the file, which stays open, so that a change in place can be told from a replacement."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.seen_at = time.monotonic()
        self.is_read_twice = False
        self.stamp: _Stamp = None
        self.data = b""  # REG-5
        self._file: FileIO | None = None
        with suppress(FileNotFoundError):
            self._file = FileIO(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
            try:
                self._read(self._file)
            except OSError:
                self.close()
                raise

    def _read(self, file: FileIO) -> None:
        if size_of_regular(file.fileno(), str(self.path)) > MAX_TABLE_BYTES:
            raise too_large(self.path)
        self.stamp = _stamp_of(file.fileno())
        self.data = file.readall()

    def is_intact(self) -> bool:
        """Tells whether nobody has written to this file since it was read, whatever now has its name."""
        return self._file is None or _stamp_of(self._file.fileno()) == self.stamp

    def is_current(self) -> bool:
        return _stamp_of(self.path) == self.stamp

    def is_being_written(self) -> bool:
        """Tells whether a process that we may examine has the file open to write, or has written it meanwhile."""
        real = os.path.realpath(self.path)
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                files = process.open_files() if process.pid != os.getpid() else []
                if any(file.path == real and getattr(file, "mode", "w") != "r" for file in files):  # macOS has no mode
                    return True
        return not self.is_intact()

    def close(self) -> None:
        if self._file:
            self._file.close()


class Watcher:
    """Shows each version of a file to its `watch`."""

    def __init__(self, path: Path) -> None:
        self._version = _first_version(path)
        self._error: str | None = None
        self.has_seen_table = self._version.stamp is not None
        self.watch = Watch(self._version.data)

    @property
    def obstacle(self) -> str | None:
        """Says why the file is not being judged, if it is not."""
        return self._error or self.watch.foreign_format

    def look(self) -> Iterator[Breach]:
        """Reads the table if it may have changed, and yields the breaches that are now certain."""
        try:
            yield from self._read_if_changed()
        except OSError as error:
            self._error = f"it cannot be read: {error.strerror}"
        else:
            yield from self.watch.breaches(time.monotonic(), self._version.is_being_written)

    def _read_if_changed(self) -> Iterator[Breach]:
        old = self._version
        is_due = not old.is_read_twice and time.monotonic() - old.seen_at >= _SECOND_READING_SECONDS
        if old.is_current() and not (is_due or self._error):
            return
        new, self._error = _Version(old.path), None
        is_same = new.stamp == old.stamp and new.data == old.data
        if is_same or not new.is_intact():  # one that was written as it was read may be a mixture of two
            old.is_read_twice |= is_same
            new.close()
            return
        if old.is_intact() and not old.is_current():
            yield from self.watch.see_replacement()
        old.close()
        self._version = new
        self.has_seen_table |= new.stamp is not None
        self.watch.see(new.data, new.seen_at)

    def close(self) -> None:
        self._version.close()


def _first_version(path: Path) -> _Version:
    """Waits for a write that is under way, since there is no earlier reading to show that this one is cut short."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        version = _Version(path)
        is_fresh = version.stamp is not None and time.time() - version.stamp[2] / 1e9 < PATIENCE_SECONDS
        if not (is_fresh and version.is_being_written()) or time.monotonic() > deadline:
            return version
        version.close()
        time.sleep(LOOK_SECONDS)


def _stamp_of(file: Path | int) -> _Stamp:
    try:
        status = os.stat(file)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
