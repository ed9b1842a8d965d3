"""The single steps that a writer takes. Another process may act between any two of them.

Each docstring says what the step is answered with. A step that fails raises `OSError` in the writer instead.
"""

from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from muster.core.registry.ownership import Process


class LockFile(NamedTuple):
    """`content` is None if the file cannot be read. `is_held_here` means by a writer in this process.

    `age_ms` counts from the file's modification time. If that is in the future it is negative, so never stale (LCK-9).
    """

    content: bytes | None
    modified_ns: int = 0
    age_ms: int = 0
    is_held_here: bool = False


class Draft(NamedTuple):
    """A complete lock file, under a temporary name."""

    name: str
    content: bytes


class Step(Struct, frozen=True):
    pass


class Look(Step, frozen=True):
    """Gives the `LockFile` of this name, or None."""

    name: str


class JudgeProcess(Step, frozen=True):
    """Gives the `Liveness` of the process."""

    process: Process


class TryFlock(Step, frozen=True):
    """Gives `free` if a shared flock on the file can be had at once, and otherwise `held`."""

    name: str


class WriteDraft(Step, frozen=True):
    """Gives a `Draft` with a new nonce. If it can be, it is under an exclusive flock until it is discarded."""


class Link(Step, frozen=True):
    """Moves the draft to the name unless that exists, and tells whether it did."""

    draft: Draft
    name: str


class Remove(Step, frozen=True):
    """Unlinks the file, if it is there."""

    name: str


class ListFolder(Step, frozen=True):
    """Gives the paths that begin with the table's."""


class ReadTable(Step, frozen=True):
    """Gives the `Table`."""


class WriteTable(Step, frozen=True):
    """Gives the name of a temporary file that has these bytes and the table's permissions, and is on the disk."""

    pieces: list[bytes]


class Rename(Step, frozen=True):
    """Puts the temporary file in the table's place, and syncs the folder."""

    temporary: str


class Discard(Step, frozen=True):
    """Closes a draft or a temporary file, and removes it if it is still there."""

    temporary: str


class ReadClock(Step, frozen=True):
    """Gives the time in milliseconds, on a monotonic clock."""


class Pause(Step, frozen=True):
    ms: float


T = TypeVar("T")
Steps = Generator[Step, Any, T]
