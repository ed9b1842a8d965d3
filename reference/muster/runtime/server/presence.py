"""How servers on one folder tell each other's death, even from another container.

Each server has a file in `servers/`, on which it holds a kernel lock. The keepers of its workers share that lock, so it
comes free only when the server and all that it started are gone. The file stays for good, as the proof of that.
"""

import fcntl
import hashlib
import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path

from muster.core.lock.liveness import Liveness
from muster.core.registry.ownership import Process
from muster.runtime import processes
from muster.runtime.files import is_flocked, temporary_beside

SERVERS = "servers"


class Presence:
    """Stands for this server in the folder: its lock, and notes of the mail that would die with it."""

    def __init__(self, base: Path) -> None:
        self.me = processes.this_process()
        if not self.me.inst and sys.platform == "linux":
            # With no /proc of its own pid namespace, a server could not be told from another one with its pid.
            self.me = Process(self.me.pid, f"{self.me.pid}:{secrets.token_hex(8)}")
        self.descriptors: list[int] = []
        self._path = _lock_of(base, self.me)

    @property
    def is_in_place(self) -> bool:
        """Tells whether the file that we have locked is still in the folder."""
        with suppress(FileNotFoundError):
            return os.path.samestat(os.stat(self._path), os.fstat(self.descriptors[0]))
        return False

    def take_lock(self) -> None:
        """Locks the file before it gets its name, since a free one would mean that we are dead."""
        self._path.parent.mkdir(exist_ok=True)
        with temporary_beside(str(self._path), 0o644) as draft:
            try:
                fcntl.flock(draft, fcntl.LOCK_EX)
            except OSError as error:
                raise OSError(error.errno, f"cannot be locked: {error.strerror}", str(self._path)) from None
            os.replace(draft.name, self._path)
            descriptor = os.dup(draft.fileno())
        self.release()
        self.descriptors.append(descriptor)

    def release(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())

    def note_mail(self, wid: str, has_mail: bool) -> None:
        """Notes whether a worker has a message whose turn is not over, so that a later server can tell of its loss."""
        note = self._path.with_suffix(f".{wid}.mail")
        with suppress(OSError):
            if has_mail:
                note.touch()
            else:
                note.unlink()

    def take_lost_mail(self) -> list[str]:
        """Gives the wids that had mail when their server died. Of several servers that ask, one gets each."""
        wids = []
        for note in self._path.parent.glob("*.*.mail"):
            key, wid, _ = note.name.split(".", 2)
            if is_flocked(f"{note.parent}/{key}.lock") is False:
                with suppress(FileNotFoundError):
                    note.unlink()
                    wids.append(wid)
        return wids


def liveness(base: Path, owner: Process) -> Liveness:
    """Tells whether a row's owner is alive. For a server, that includes the processes of its workers."""
    probed, is_locked = processes.liveness(owner), is_flocked(str(_lock_of(base, owner)))
    if probed == "alive" or is_locked is None:
        return probed
    return "alive" if is_locked else "dead"


def _lock_of(base: Path, server: Process) -> Path:
    key = hashlib.sha256(f"{server.pid} {server.inst}".encode(errors="replace")).hexdigest()[:24]
    return base / SERVERS / f"{key}.lock"
