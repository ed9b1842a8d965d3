"""A new, empty folder for each case. Making and removing them can be done while the port is at work."""

import os
import shutil
import tempfile
from itertools import count

# On a disk, making and removing a case's folder takes longer than the case does.
_SCRATCH = "/dev/shm" if "TMPDIR" not in os.environ and os.access("/dev/shm", os.W_OK) else None


class Folders:
    def __init__(self) -> None:
        self._root = os.path.realpath(tempfile.mkdtemp(prefix="muster-", dir=_SCRATCH))
        self._numbers = count()
        self._next: str | None = None
        self._present: str | None = None
        self._used: str | None = None

    def take(self) -> str:
        """The folder that was taken before is no longer needed."""
        self.prepare()
        assert self._next
        self._used, self._present, self._next = self._present, self._next, None
        return self._present

    def prepare(self) -> None:
        """Does ahead of time what the next `take` would have to do."""
        if self._next is None:
            if self._used:
                _remove(self._used)
            self._next = f"{self._root}/{next(self._numbers)}"
            os.mkdir(self._next)

    def close(self) -> None:
        shutil.rmtree(self._root, ignore_errors=True)


def _remove(folder: str) -> None:
    """Most cases leave one file or none, and `rmtree` would take as long as the case did."""
    try:
        for name in os.listdir(folder):
            os.unlink(f"{folder}/{name}")
        os.rmdir(folder)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
