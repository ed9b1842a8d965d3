"""The single steps that the lock is made of. Another process may act between any two of them."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from muster.core.lock.holders import Flock, lock_content
from muster.runtime.clock import wall_clock
from muster.runtime.files import PLAIN, blaming, opened, temporary_beside, write_all
from muster.runtime.processes import this_process

_CONTENT_BYTES = 4096

held_here: set[bytes] = set()
"""The content of each lock that some writer in this process has, or is about to take (LCK-13)."""


class Sighting(NamedTuple):
    """Two sightings are equal only if they are of one lock. `content` is None if it cannot be read."""

    content: bytes | None
    modified_ns: int


class Draft(NamedTuple):
    """A complete lock file, under a name of its own."""

    name: str
    content: bytes


def look(name: str) -> Sighting | None:
    try:
        with opened(name, PLAIN) as descriptor:
            return Sighting(os.read(descriptor, _CONTENT_BYTES), os.fstat(descriptor).st_mtime_ns)
    except FileNotFoundError:
        return None
    except OSError:
        # If the folder is at fault, the attempt to create the lock will say so.
        return Sighting(None, 0) if os.path.lexists(name) else None


def age_ms(seen: Sighting) -> int:
    return (time.time_ns() - seen.modified_ns) // 1_000_000


def flock_state(name: str) -> Flock:
    try:
        with opened(name, PLAIN) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return "held"
    return "free"


@contextmanager
def drafted(table: str) -> Iterator[Draft]:
    """The kernel drops the flock when we die, which shows our death to those who cannot see our pid."""
    with ExitStack() as stack:
        with blaming(table):
            file = stack.enter_context(temporary_beside(table, 0o644))
            os.fchmod(file.fileno(), 0o644)  # whatever our umask, other users have to read who holds the lock
            keeps_flock = False
            with suppress(OSError):  # not every file system has it
                fcntl.flock(file, fcntl.LOCK_EX)
                keeps_flock = True
            content = lock_content(this_process(), wall_clock(), os.urandom(8).hex(), keeps_flock)
            write_all(file, content)
        held_here.add(content)
        stack.callback(held_here.discard, content)
        yield Draft(str(file.name), content)


def publish(draft: Draft, name: str) -> bool:
    """Gives the draft the name, unless that is taken."""
    try:
        os.link(draft.name, name)
    except (FileExistsError, FileNotFoundError):  # a writer that cannot see our pid may have swept the draft away
        return False
    except OSError as error:
        raise OSError(error.errno, f"cannot create it as a hard link: {error.strerror}", name) from None
    remove(draft.name)
    return True


def remove(name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name)
