"""Judges a live table by INV-1 to INV-4, with nothing known of its writer.

How it works. A writer that changes the table in place can be seen in the midst of a write, when rows seem to be gone.
So each reading is first weighed against the last that was judged. One that shows nothing wrong is judged at once. Any
other is in doubt until something shows that its writer had finished. Of a run of readings in doubt, only the fullest
and the latest are kept: a row that the fullest lacks has been missing all along.
"""

from collections.abc import Callable, Iterator
from functools import cache, cached_property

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


class _Reading:
    """The bytes of the table at one moment, weighed against the last reading that was judged."""

    def __init__(self, data: bytes, seen_at: float, judged: Readings) -> None:
        self.data = data
        self.seen_at = seen_at
        self.was_left = False  # no process had the file open to write
        self._judged = judged

    @cached_property
    def changes(self) -> list[Change]:
        return self._judged.changes_to(self.data)

    @cached_property
    def shortfall(self) -> tuple[int, bool, int]:
        """Says how much is missing: many bytes, the end of a line, and rows. It is least in the fullest reading."""
        before = self._judged.data
        is_cut = _ends_midway(self.data) and not _ends_midway(before)
        if (lost_bytes := len(before) - len(self.data)) > _MUCH_SHORTER_BYTES:
            return lost_bytes, is_cut, 0
        return 0, is_cut, sum(change.after is None for change in self.changes)

    @property
    def shows_nothing_wrong(self) -> bool:
        return not (any(self.shortfall) or _ends_midway(self.data) or self.breaches)

    @property
    def has_grown(self) -> bool:
        return len(self.data) >= len(self._judged.data) and not _ends_midway(self.data)

    @cached_property
    def breaches(self) -> list[Breach]:
        binds = _rules_known_to(self.data)
        found = [breach for change in self.changes for breach in rows.breaches_of(_unquoted(change), binds)]
        lines = self._unreadable_lines() if any(breach.after is None for breach in found) else {}
        return [_explained(breach, lines.get(breach.wid)) for breach in found if not _is_deletion(breach, lines)]

    def _unreadable_lines(self) -> dict[str, bytes]:
        lines = [line for line in Table(self.data).lines() if not is_row(line)]
        return {line.partition(b"\t")[0].strip(b" ").decode(errors="replace"): line for line in lines}


class Watch:
    """`writes` counts the readings that have been judged. `foreign_format` says what the last was, if no table."""

    def __init__(self, data: bytes) -> None:
        self.judged = Readings(data)
        self.writes = 0
        self.foreign_format: str | None = None
        self._latest: _Reading | None = None
        self._fullest: _Reading | None = None
        self._in_doubt_since = 0.0

    @property
    def is_in_doubt(self) -> bool:
        return self._latest is not None

    def see(self, data: bytes, now: float) -> None:
        """Takes the file's new bytes. `now` is in seconds, from any start."""
        self._latest = reading = _Reading(data, now, self.judged)
        if self._fullest is None:
            self._fullest, self._in_doubt_since = reading, now
        elif reading.shortfall < self._fullest.shortfall or (
            reading.shortfall == self._fullest.shortfall and not self._fullest.was_left
        ):
            self._fullest = reading

    def see_replacement(self) -> Iterator[Breach]:
        """Another file has taken the place of the latest, which was whole. An empty one may only have kept a place."""
        if self._latest and self._latest.data:
            yield from self._judge(self._latest)

    def breaches(self, now: float, is_being_written: Callable[[], bool]) -> Iterator[Breach]:
        """Judges what is no longer in doubt. `is_being_written` is about the latest reading, and is slow."""
        latest, fullest = self._latest, self._fullest
        if not (latest and fullest):
            return
        age = now - latest.seen_at
        if latest.shows_nothing_wrong or age >= _LONGEST_STALL_SECONDS:
            yield from self._judge(latest)
            return
        if not latest.was_left and (latest is fullest or age >= PATIENCE_SECONDS):
            latest.was_left = not is_being_written()
        if latest.was_left and (age >= PATIENCE_SECONDS or not any(latest.shortfall)):
            yield from self._judge(latest)
        elif now - self._in_doubt_since >= PATIENCE_SECONDS and (fullest.was_left or fullest.has_grown):
            yield from self._judge(fullest)  # some writers never close the file, and some never pause
            if latest is not fullest:
                self.see(latest.data, now)

    def _judge(self, reading: _Reading) -> Iterator[Breach]:
        self._latest = self._fullest = None
        # A file in another format would look like a table with no rows. It is passed over.
        has_new_rows = reading.shows_nothing_wrong and reading.changes
        self.foreign_format = None if has_new_rows else diagnosis.foreign_format(Table(reading.data))
        if self.foreign_format is None:
            self.writes += reading.data != self.judged.data
            yield from reading.breaches
            self.judged.advance(reading.data, reading.changes)


def flaws_at_start(data: bytes) -> Iterator[str]:
    """Says what is wrong with a table as it is first seen. Nobody is blamed, since no change of it was seen."""
    readings, binds = Readings(data), _rules_known_to(data)
    for wid, count in readings.rows_by_wid.items():
        if count > 1:
            yield f"INV-4: {wid} has {count} rows"
    for row in readings.table.each_row():
        for breach in rows.misfits(None, _without_quotes(row), binds):
            yield f"{breach.requirement}: {breach.message}"


def _ends_midway(data: bytes) -> bool:
    return bool(data) and not data.endswith(b"\n")


def _rules_known_to(data: bytes) -> Callable[[rows.TokenRule], bool]:
    """Nothing is declared, so a token is judged wherever it is used, and is needed only in a table that uses it."""
    is_used = cache(lambda key: f"{key}=".encode() in data)
    return lambda rule: not rule.advisory and (not rule.needed_by or is_used(rule.key))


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
