"""A new, empty folder for each case. Making and removing them can be done while the port is at work."""

import os
import shutil
import tempfile

# On a disk, making and removing a case's folder takes longer than the case does.
_SCRATCH = "/dev/shm" if "TMPDIR" not in os.environ and os.access("/dev/shm", os.W_OK) else None


class Folders:
    def __init__(self) -> None:
        self._root = os.path.realpath(tempfile.mkdtemp(prefix="muster-", dir=_SCRATCH))
        self._taken = 0
        self._is_prepared = False

    def take(self) -> str:
        """Gives the next case its folder. The one that was taken before is no longer needed."""
        self.prepare()
        self._taken += 1
        self._is_prepared = False
        return f"{self._root}/{self._taken}"

    def prepare(self) -> None:
        """Does ahead of time what the next `take` would have to do."""
        if not self._is_prepared:
            shutil.rmtree(f"{self._root}/{self._taken - 1}", ignore_errors=True)
            os.mkdir(f"{self._root}/{self._taken + 1}")
            self._is_prepared = True

    def close(self) -> None:
        shutil.rmtree(self._root, ignore_errors=True)
