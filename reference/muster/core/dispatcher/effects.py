"""What the dispatcher asks the outside world to do.

How it works. Each operation, such as a spawn or a round, is a generator. It yields one effect at a time, and whoever
runs it sends back the result, or throws in the error. So `table = yield from ReadTable()` reads like a call, though the
core does nothing itself. Operations interleave only where they yield. `muster.runtime.dispatcher` runs them on asyncio
and real files, and the fuzzer's audit on a copy of a port's folder.
"""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

from muster.core import operations
from muster.core.engine.deliverables import Deliverable
from muster.core.registry.revisions import Result, Revision
from muster.core.registry.table import Table

T = TypeVar("T")
Operation = Generator["Effect[Any]", Any, T]

HostCall = Literal[
    "workspace", "create", "rename", "select_model", "prompt", "sessions", "archive",
    "presets", "select_preset", "cancel", "locate", "detach", "drop_cache",
]  # fmt: skip


class Effect(Struct, Generic[T]):
    """One request to the outside world, whose result is a `T`."""

    def __iter__(self) -> Operation[T]:
        result: T = yield self
        return result


def run(work: Operation[T] | Effect[T], carry_out: Callable[[Effect[Any]], Any]) -> T:
    """Runs an operation or a single effect, for a `carry_out` that has each result at once."""
    return operations.run(iter(work), carry_out)


# Time and order


class Now(Effect[int]):
    """Gives the time, in milliseconds since the Unix epoch."""


class Pause(Effect[None]):
    """Sets the operation's next deadline, at which it goes on."""

    ms: int


class Together(Effect[list[T]]):
    """Runs the operations side by side, and gives their results in order."""

    operations: Sequence[Operation[T]]


class Lengthy(Effect[T]):
    """Runs work that may take long without holding up other operations. It needs neither the host nor the table."""

    work: Operation[T] | Effect[T]


# The host, the table and the logs


class CallHost(Effect[Any]):
    """Calls that method of the `SessionHost`, and raises `TimeoutError` if no answer comes in time."""

    call: HostCall
    arguments: Sequence[object]
    timeout_ms: int


class ReadTable(Effect[Table]):
    """Gives the table as it is on the disk."""


class RecallTable(Effect[Table]):
    """Gives the table that the last reading or write left on the disk, without reading it again."""


class Commit(Effect[list[Result]]):
    """Saves the revisions under the lock, after any that are still unsaved.

    If the table is out of reach, this raises; or with `keep`, the revisions count as made and are saved later.
    """

    revisions: Sequence[Revision]
    keep: bool


class Log(Effect[None]):
    """Writes the lines to `watcher.log` (DSP-58)."""

    lines: Sequence[str]


class Alert(Effect[None]):
    """Writes the lines to both logs (DSP-38)."""

    lines: Sequence[str]


# The workers' files. An unsafe wid has none (DSP-9).


class FindReports(Effect[dict[str, Deliverable]]):
    """Gives what the reports of each wid say, from one listing of `results/`."""

    table: Table
    wids: Collection[str]


class FindOldReport(Effect[Deliverable]):
    """Gives what the reports of a wid that has no row say."""

    wid: str


class ReadInbox(Effect[set[str]]):
    """Gives what `deliverables.who_delivered` makes of the inbox's lines."""


class MakeResultsFolder(Effect[None]):
    """Creates `results/`, unless it is there."""


class HasMarker(Effect[bool]):
    wid: str
    suffix: str


class WriteMarker(Effect[None]):
    wid: str
    suffix: str


class HasSidecar(Effect[bool]):
    wid: str
    name: str


class ReadSidecars(Effect[dict[str, str]]):
    """Gives the sidecars that exist, and raises `OSError` or `UnicodeError` if one of them cannot be read."""

    wid: str


class ReadShortNames(Effect[dict[str, str]]):
    """Gives the sidecar `.taskname` of each wid that has a readable one."""

    wids: Sequence[str]


class WriteSidecars(Effect[list[OSError]]):
    """Writes as many of the sidecars as it can, and gives what went wrong."""

    wid: str
    texts: Mapping[str, str]
    remove_others: bool = False


class RemoveSidecars(Effect[None]):
    wid: str


class ReadBrief(Effect[str]):
    """Gives the text of a `briefFile`, or refuses it (DSP-49)."""

    path: str
    roots: Sequence[str] | None


class ResolveLinks(Effect[list[str]]):
    paths: Sequence[str]


class RemoveFolder(Effect[None]):
    """Removes a folder with all that is in it, and follows no link. One that is missing is no error."""

    path: str
