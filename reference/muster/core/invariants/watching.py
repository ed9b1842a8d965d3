"""Judges a live table by INV-1 to INV-4, with nothing known of its writer.

How it works. A writer that changes the table in place can be seen in the midst of a write, when rows seem to be gone.
So each reading is first weighed against the last that was judged. One that shows nothing wrong is judged at once. Any
other is in doubt until `is_whole` says that its writer has finished, and is dropped if a later reading comes first.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cached_property

from muster.core.invariants import rows
from muster.core.invariants.breach import Breach
from muster.core.invariants.changes import Change, Readings
from muster.core.registry import diagnosis
from muster.core.registry.lines import is_row
from muster.core.registry.row import Row
from muster.core.registry.table import Table

PATIENCE_SECONDS = 2.0  # for a writer that is not seen to have the file open, such as a loop of `>>`
_LONGEST_STALL_SECONDS = 10.0  # for one that has it open, and writes nothing
_MUCH_SHORTER_BYTES = 1 << 14  # a reading that has lost so much is taken to be cut short, and need not be parsed


class Doubt(Enum):
    NONE = auto()
    MAY_BE_TORN = auto()  # it shows a breach, as a mixture of two versions might
    MAY_BE_CUT = auto()  # rows are missing, or the end of a line


class Reading:
    """The bytes of the table at one moment, weighed against the last reading that was judged."""

    def __init__(self, data: bytes, judged: Readings) -> None:
        self.data = data
        self.has_shrunk = len(data) < len(judged.data)
        self._judged = judged

    @cached_property
    def changes(self) -> list[Change]:
        return self._judged.changes_to(self.data)

    @cached_property
    def doubt(self) -> Doubt:
        before = self._judged.data
        if len(self.data) < len(before) - _MUCH_SHORTER_BYTES or (_ends_midway(self.data) and not _ends_midway(before)):
            return Doubt.MAY_BE_CUT
        if any(change.after is None for change in self.changes):
            return Doubt.MAY_BE_CUT
        return Doubt.MAY_BE_TORN if self.breaches or _ends_midway(self.data) else Doubt.NONE

    def is_whole(self, in_doubt_for: float, unchanged_for: float, is_being_written: Callable[[], bool]) -> bool:
        """`in_doubt_for` counts the seconds since the first of the readings that have not been judged."""
        has_waited = in_doubt_for >= PATIENCE_SECONDS
        if self.doubt is Doubt.NONE or unchanged_for >= _LONGEST_STALL_SECONDS:
            return True
        if self.doubt is Doubt.MAY_BE_CUT and not has_waited:
            return False
        # Some writers never close the file. A table that has grown for all that time is not cut short.
        return (has_waited and not self.has_shrunk and not _ends_midway(self.data)) or not is_being_written()

    @cached_property
    def breaches(self) -> list[Breach]:
        found = [breach for change in self.changes for breach in rows.breaches_of(_unquoted(change), _is_binding)]
        lines = self._unreadable_lines() if any(breach.after is None for breach in found) else {}
        return [_explained(breach, lines.get(breach.wid)) for breach in found if not _is_deletion(breach, lines)]

    def foreign_format(self) -> str | None:
        """Says what the file is, if it is plainly no table."""
        return None if self.changes and self.doubt is Doubt.NONE else diagnosis.foreign_format(Table(self.data))

    def _unreadable_lines(self) -> dict[str, bytes]:
        lines = [line for line in Table(self.data).lines() if not is_row(line)]
        return {line.partition(b"\t")[0].strip(b" ").decode(errors="replace"): line for line in lines}


def flaws_at_start(data: bytes) -> Iterator[str]:
    """Says what is wrong with a table as it is first seen. Nobody is blamed, since no change of it was seen."""
    readings = Readings(data)
    for wid, count in readings.rows_by_wid.items():
        if count > 1:
            yield f"INV-4: {wid} has {count} rows"
    for row in readings.table.each_row():
        for breach in rows.misfits(None, _without_quotes(row), _is_binding):
            yield f"{breach.requirement}: {breach.message}"


def _ends_midway(data: bytes) -> bool:
    return bool(data) and not data.endswith(b"\n")


def _is_binding(rule: rows.TokenRule) -> bool:
    """A writer that uses an extension's token is held to that extension."""
    return not rule.advisory


def _unquoted(change: Change) -> Change:
    """A spreadsheet that puts a column in quotes has changed no verdict. `muster lint` tells of the quotes."""
    before, after = (row and _without_quotes(row) for row in (change.before, change.after))
    return change._replace(before=before, after=after)


def _without_quotes(row: Row) -> Row:
    if not diagnosis.is_quoted(row.extra):
        return row
    return type(row)(row.wid, row.started_at, row.status, row.extra[1:-1].replace('""', '"'))


def _is_deletion(breach: Breach, unreadable: dict[str, bytes]) -> bool:
    """DSP-42 lets a deletion leave any line that keeps the wid taken. From outside, only such a word shows one."""
    if breach.requirement == "INV-1":
        return b"deleted" in unreadable.get(breach.wid, b"").lower()
    if not (breach.requirement == "INV-2" and breach.before and breach.after):
        return False
    return breach.after.get("fail") == "deleted" and breach.before.get("fail") != "deleted"


def _explained(breach: Breach, line: bytes | None) -> Breach:
    if breach.after or line is None:
        return breach
    return breach._replace(message=f"{breach.message}, since its line is no row now: {diagnosis.why_unreadable(line)}")
