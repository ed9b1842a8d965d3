"""The table of a running case and its lock, as the observer finds them on the disk."""

import os
import stat
import time

_SMALL_BYTES = 1 << 16  # up to here, reading the file again costs no more than asking whether it has changed
_SECOND_LOOK_SECONDS = 0.02


class TableFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self.lock = f"{path}.lock"
        self._data = b""
        self._version: tuple[int, ...] = ()
        self.is_readable = True
        self._is_usable = True
        self._has_met_suites_lock = False
        self._suites_lock: int | None = None
        self._locked_since: float | None = None

    def read(self, is_whole: bool = False) -> bytes:
        """The table's bytes, or the last that could be read. Unless it `is_whole`, a writer may be in its midst."""
        before = self._data
        self._read()
        if not is_whole and before.endswith(b"\n") and not self._data.endswith(b"\n"):
            # A port that writes in place breaks LCK-15, and should fail those cases, not a random few of all others.
            time.sleep(_SECOND_LOOK_SECONDS)
            self._read()
        return self._data

    def _read(self) -> None:
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            self._data, self._version = b"", ()  # REG-5
            self.is_readable = self._is_usable = True
            return
        except OSError:
            self.is_readable = self._is_usable = False
            return
        try:
            found = os.fstat(descriptor)
            version = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
            self.is_readable = stat.S_ISREG(found.st_mode)
            self._is_usable = self.is_readable and found.st_mode & 0o600 == 0o600 and found.st_nlink < 2
            if self.is_readable and (found.st_size <= _SMALL_BYTES or version != self._version):
                self._data, self._version = os.read(descriptor, found.st_size + _SMALL_BYTES), version
        finally:
            os.close(descriptor)

    def is_obstructed(self) -> bool:
        """Whether a case has left the table or its folder so that a port may be unable to write."""
        try:
            return not self._is_usable or os.stat(os.path.dirname(self.path)).st_mode & 0o700 != 0o700
        except OSError:
            return True

    def note_lock(self) -> None:
        """The suite has been at work in the folder, so a lock that is there now may be its own."""
        self._has_met_suites_lock = self._has_met_suites_lock or self._lock_inode() is not None

    def note_suites_lock(self) -> None:
        """The suite has just made the lock that is there now."""
        self._has_met_suites_lock, self._suites_lock = True, self._lock_inode()

    def may_be_locked_by_port(self) -> bool:
        return self._lock_inode() not in (None, self._suites_lock)

    def seconds_locked_by_another(self, has_other_writers: bool) -> float:
        """For how long a lock that may not be the port's own had been there at this look, or -1 if there was none."""
        since, now = self._locked_since, time.monotonic()
        is_locked = (has_other_writers or self._has_met_suites_lock) and self._lock_inode() is not None
        self._locked_since = (since or now) if is_locked else None
        return now - since if since else 0 if is_locked else -1

    def _lock_inode(self) -> int | None:
        try:
            return os.lstat(self.lock).st_ino
        except OSError:
            return None
