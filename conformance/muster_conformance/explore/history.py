"""What happened in one run, in order. It is recorded first and judged afterwards."""

from functools import lru_cache
from typing import Literal

import msgspec

from muster.core.registry.table import Table
from muster_conformance.explore.schedules import LOCK, TABLE, Fault, Scenario
from muster_conformance.gate.syscalls import Kind

COUNTER = "C"
LAST = "last"
ELSEWHERE = "(elsewhere)"  # the name of a file outside the folder
EARLIER = "earlier"  # who made the files that are there at the start

Verb = Kind | Literal["create", "create-new", "overwrite", "unlock"]


class FileId(msgspec.Struct, frozen=True, gc=False):
    """The n-th file that a writer made. A file keeps this through every rename."""

    maker: str
    number: int


class Called(msgspec.Struct, gc=False):
    """A call on the folder, which went through unless a `fault` struck it.

    `found` is the file that the last of its `names` stood for before the call, and `source` that of the first. A probe
    has the writer that it asked after for a name. It `has_effect` if the last name then stands for another file or
    for none. `was_taken` says of a lock that another was in its way, and of a probe that the process was there.
    `removes_lock` is the lock that lost its name by this call, and `syncs` each content that it put on the disk.
    """

    writer: str
    verb: Verb
    names: tuple[str, ...]
    found: FileId | None
    source: FileId | None
    fault: Fault | None = None
    is_by_name: bool = True
    has_effect: bool = False
    was_taken: bool = False
    removes_lock: FileId | None = None
    syncs: dict[FileId, bytes] | None = None
    table: "TableState | None" = None

    @property
    def creates_lock(self) -> bool:
        creates = self.verb in ("create-new", "link", "symlink", "mkdir", "rename")
        return creates and self.names[-1] == LOCK

    @property
    def replaces_table(self) -> bool:
        return self.verb == "rename" and self.names[-1] == TABLE


class TableState(msgspec.Struct, frozen=True, gc=False):
    """The table after a call that changed it. A missing one has no `file`."""

    file: FileId | None
    content: bytes


class Answered(msgspec.Struct, gc=False):
    """If a command `failed`, or a port `threw`, the change may or may not have been made."""

    writer: str
    wid: str
    outcome: Literal["acknowledged", "refused", "failed", "threw"]
    detail: str = ""
    count: int | None = None


class Killed(msgspec.Struct, gc=False):
    writer: str


class Aged(msgspec.Struct, gc=False):
    """Every file was dated an hour back, as if all writers had been paused for that long."""


class Stuck(msgspec.Struct, gc=False):
    """The writer still waits, though no other can move and every file is old."""

    writer: str


Event = Called | Answered | Killed | Aged | Stuck


class History(msgspec.Struct):
    """`table` is as it was at the start. `left_lock` is who made the lock that was there at the end, if any was.

    `elsewhere` has the paths outside the folder that a writer created or removed, if it was alone.
    """

    scenario: Scenario
    table: TableState
    events: list[Event] = []
    left_lock: str | None = None
    elsewhere: list[tuple[Kind, str]] = []

    @property
    def has_change(self) -> bool:
        return any(isinstance(event, Answered) and event.outcome == "acknowledged" for event in self.events)


class Violation(msgspec.Struct, frozen=True):
    """A broken promise. The first of its `requirements` is the likeliest cause, and `fatal` the index of an event.

    It may become certain only at the later event `proved`. Some violations, such as the theft of a lock, only open the
    way to `harm`.
    """

    requirements: tuple[str, ...]
    message: str
    fatal: int
    proved: int = 0
    harm: bool = True


def is_a_stall(event: Event) -> bool:
    """Whether a writer could not go on, with nothing but old files in its way."""
    is_last_refused = isinstance(event, Answered) and event.wid == LAST and event.outcome != "acknowledged"
    return is_last_refused or isinstance(event, Stuck)


@lru_cache(256)
def wids_in(content: bytes) -> tuple[str, ...]:
    return tuple(row.wid for row in Table(content).rows)
