"""The requests of the lock profile."""

from typing import Literal

from muster_conformance.adapters.protocol import Message, request


class Locked(Message, kw_only=True):
    path: str
    wid: str
    stale_ms: int = 30_000
    timeout_ms: int = 2_000
    poll_ms: int = 2


@request("lock.add")
class Add(Locked):
    """Adds a RUNNING row of the port's own, as `registry.add` does."""


class Counted(Message):
    """It is the value that was saved."""

    count: int


@request("lock.increment", returns=Counted)
class Increment(Locked, kw_only=True):
    """Adds 1 to the token `count`, in one change. The wid has one row, which has a count. REG-33 does not apply: the
    adapter changes it whoever owns it. If `pause` is a path, the change creates that file once it has read the table,
    and waits, with the lock held, until the suite has removed it.
    """

    pause: str | None = None


class Standing(Message):
    """It is `self` for an own row, and `unknown` if the row names no owner."""

    owner: Literal["self", "alive", "dead", "unknown"]


@request("lock.owner", returns=Standing)
class JudgeOwner(Message):
    """Probes the owner of a row that exists."""

    path: str
    wid: str
