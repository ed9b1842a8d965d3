"""Finds the rows that differ between two readings of a table.

Bytes are compared, and only the lines that differ are parsed. So a look at a large table costs little more than
reading it.
"""

from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from muster.core.registry.lines import rows_in
from muster.core.registry.row import Row
from muster.core.registry.table import Table

_BLOCK_BYTES = 1 << 16
_SMALL_BYTES = 1 << 12  # up to here, comparing all lines is quicker than looking for those that are alike
_LINES_IN_STEP = 500  # after so many unlike pairs, the two tables are no longer compared line by line


class Change(NamedTuple):
    """What became of one wid's row. `before` is None for a new row, and `after` for one that is gone.

    `twins` counts the other rows that the wid has now.
    """

    wid: str
    before: Row | None
    after: Row | None
    twins: int = 0


class Readings:
    """Follows a table from one reading to the next. `data` and `table` are the latest."""

    def __init__(self, data: bytes = b"") -> None:
        self.data = data

    @cached_property
    def table(self) -> Table:
        return Table(self.data)

    @cached_property
    def rows_by_wid(self) -> Counter[str]:
        """Counts the rows of each wid. The table is parsed for that only once, and each change then keeps it true."""
        return Counter([row.wid for row in self.table.each_row()])

    def changes_to(self, data: bytes) -> list[Change]:
        """Lists what differs in another reading. Order, padding and line ends are no change."""
        if data == self.data:
            return []
        old_lines, new_lines = _unlike_lines(self.data, data)
        old, new = Counter(rows_in(b"\n".join(old_lines))), Counter(rows_in(b"\n".join(new_lines)))
        by_wid: defaultdict[str, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
        for row in (old - new).elements():
            by_wid[row.wid][0].append(row)
        for row in (new - old).elements():
            by_wid[row.wid][1].append(row)
        return [change for wid, (gone, come) in by_wid.items() for change in self._changes(wid, gone, come)]

    def advance(self, data: bytes, changes: list[Change] | None = None) -> list[Change]:
        """Takes the next reading, and lists what has changed. A caller that knows the `changes` gives them."""
        if data == self.data:
            return []
        changes = self.changes_to(data) if changes is None else changes
        for change in changes:
            self.rows_by_wid[change.wid] += (change.after is not None) - (change.before is not None)
        self.data = data
        vars(self).pop("table", None)
        return changes

    def _changes(self, wid: str, gone: list[Row], come: list[Row]) -> Iterator[Change]:
        rows = self.rows_by_wid[wid] - len(gone) + len(come)
        for index, (before, after) in enumerate(zip_longest(gone, come)):
            if rows == len(come) and not gone and not index:  # the first row of a new wid is no second one
                yield Change(wid, None, after)
            elif not rows:  # of several that are all gone, the last is the one that leaves the wid with none
                yield Change(wid, before, None, len(gone) - 1 - index)
            else:
                yield Change(wid, before, after, rows - (after is not None))


def _unlike_lines(old: bytes, new: bytes) -> tuple[list[bytes], list[bytes]]:
    """Gives the lines that only the old table has, and those that only the new one has. Each list may have more."""
    old, new = old.removeprefix(BOM_UTF8), new.removeprefix(BOM_UTF8)
    old_lines: list[bytes] = []
    new_lines: list[bytes] = []
    at_old = at_new = 0
    # Most writes change, add or drop a few lines. So skip what is alike, and take lines until both are in step again.
    while len(old) - at_old > _SMALL_BYTES and len(old_lines) < _LINES_IN_STEP:
        alike = _whole_lines_alike(old, at_old, new, at_new)
        at_old, at_new = at_old + alike, at_new + alike
        old_line, new_line = _line_at(old, at_old), _line_at(new, at_new)
        if added := _lines_before(old_line, new, at_new):
            old_line, new_line = b"", added
        elif dropped := _lines_before(new_line, old, at_old):
            old_line, new_line = dropped, b""
        old_lines.append(old_line)
        new_lines.append(new_line)
        at_old, at_new = at_old + len(old_line), at_new + len(new_line)
    old_rest, new_rest = Counter(old[at_old:].split(b"\n")), Counter(new[at_new:].split(b"\n"))
    unlike = {line for line, _ in old_rest.items() ^ new_rest.items()}
    old_lines += [line for line in old_rest if line in unlike for _ in range(old_rest[line])]
    new_lines += [line for line in new_rest if line in unlike for _ in range(new_rest[line])]
    return old_lines, new_lines


def _whole_lines_alike(old: bytes, at_old: int, new: bytes, at_new: int) -> int:
    """Counts the bytes of the whole lines that are the same in both tables, from these two places on."""
    rest, alike, size = memoryview(old)[at_old:], 0, _BLOCK_BYTES
    while size and alike < len(rest):
        block = rest[alike : alike + size]
        if new.startswith(block, at_new + alike):
            alike += len(block)
        else:
            size //= 2
    return max(0, old.rfind(b"\n", at_old, at_old + alike) + 1 - at_old)


def _line_at(data: bytes, start: int) -> bytes:
    return data[start : data.find(b"\n", start) + 1 or len(data)]


def _lines_before(line: bytes, data: bytes, start: int) -> bytes:
    """Gives the lines from `start` up to this one, if it comes soon after."""
    found = data.find(b"\n" + line, start, start + _BLOCK_BYTES)
    return data[start : found + 1] if line and found >= 0 else b""
