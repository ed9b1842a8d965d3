"""What is searched: a scenario says who writes what from which state, and a schedule says in which order.

Both are data, so that a finding can be saved as a fixture. A schedule names a place in a writer's run by the call that
the writer is about to make, and not by a count of all its calls, so an unrelated change to the port does not spoil it.
"""

from typing import Annotated, Literal, get_args

import msgspec

TABLE = "registry.tsv"
LOCK = f"{TABLE}.lock"

Name = Literal["A", "B", "C"]
NAMES: tuple[Name, ...] = get_args(Name)

Role = Literal["port", "reference", "other"]
Start = Literal["table", "no-table", "live-lock", "dead-holder", "empty-lock", "dead-guard"]
Work = Literal["rows", "same-row", "counter"]
Trouble = Literal["kill", "error", "power-cut"]
Fault = Literal["kill", "EIO", "ENOSPC", "EPERM", "half"]

Writers = Annotated[tuple[Role, ...], msgspec.Meta(min_length=2, max_length=len(NAMES))]


class Scenario(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The writers are called A, B and C. The first of them is also the one whose lock is there at the `start`.

    They add `rows` of their own, all add the `same-row`, or each raise a `counter` twice. Each `waits` for the lock, or
    else gets a `timeout_ms` of 0.

    If the search is `coarse`, a writer is pre-empted only where it is about to change what another may use. That is the
    end of every window between a check and an act, and it leaves about a tenth of the orders. Without `flock`, that
    call fails as on a file system that lacks it, which shows what a port falls back on (LCK-23).
    """

    writers: Writers = ("port", "port")
    start: Start = "table"
    work: Work = "rows"
    waits: bool = True
    trouble: Trouble | None = None
    coarse: bool = False
    flock: bool = True


class Turn(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The writer runs until it is about to make the call `until` for the `nth` time, or else as far as it can.

    `then` strikes at that call: a kill, an error, or a write of which only `half` is done.
    """

    writer: Name
    until: str | None = None
    nth: int = 1
    then: Fault | None = None


Schedule = tuple[Turn, ...]


def is_specified(name: str) -> bool:
    """Whether the spec gives a file this name, so that it is the same in every run."""
    return name in (".", TABLE) or name.replace(".break", "") == LOCK
