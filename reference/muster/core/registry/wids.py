"""Which names a new worker may take."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from itertools import chain

from muster.core import grammar
from muster.core.refusal import Code, Refusal
from muster.core.registry.diagnosis import hides_rows
from muster.core.registry.lines import is_row
from muster.core.registry.table import Table

_SAFE_WID = grammar.pattern("safe_wid")


def is_safe(wid: str) -> bool:
    """Tells whether a path may be built from this wid (REG-30)."""
    return bool(_SAFE_WID.fullmatch(wid))


def require_safe(wid: str) -> None:
    if not is_safe(wid):
        rule = "1 to 64 ASCII letters, digits, '_' or '-', beginning with a letter or digit"
        raise Refusal(Code.BAD_WID, f"wid {wid[:80]!r} is not safe in a file name: use {rule}")


def clash(one: str, other: str) -> bool:
    """Tells whether two wids would share files (REG-30). Reports are named `<wid>-….md`, and some disks ignore case."""
    shorter, longer = sorted([one.lower(), other.lower()], key=len)
    return f"{longer}-".startswith(f"{shorter}-")


class TakenWids:
    """The wids of a table's lines (REG-29), as far as they could clash with those that are `wanted`."""

    def __init__(self, table: Table, wanted: Iterable[str]) -> None:
        self._wids = sorted(table.occupied_near([wid for wid in wanted if is_safe(wid)]), key=str.lower)

    def take(self, wid: str) -> None:
        """Adds a wid, unless it is unsafe or clashes with one that is taken."""
        require_safe(wid)
        # A wid that clashes is this one, or this one up to a `-`, or the first in order that begins with it and a `-`.
        for beginning in wid, *(wid[:at] for at, character in enumerate(wid) if character == "-"), f"{wid}-":
            at = bisect_left(self._wids, beginning.lower(), key=str.lower)
            if at < len(self._wids) and clash(wid, taken := self._wids[at]):
                why = "is already in the table" if taken == wid else f"would share files with {taken!r}"
                raise Refusal(Code.WID_TAKEN, f"wid {wid!r} {why}, and a wid is never used twice")
        insort(self._wids, wid, key=str.lower)


def require_no_damaged_row(table: Table, wid: str) -> None:
    """Refuses a wid with which an unreadable line begins, such as a row that was typed with spaces or commas.

    REG-29 reads only a line's first column, and REG-30 has a port accept the wid. A command that people run beside
    their hand edits can be more careful: once the line is mended, the wid would have two rows.
    """
    for line in chain.from_iterable(table.lines_mentioning(wid)):
        first, *after_crs = line.split(b"\r")
        hidden = after_crs if hides_rows(line.decode(errors="replace")) else []
        for damaged in hidden if is_row(first) else [first, *hidden]:
            if (word := _SAFE_WID.search(damaged.decode(errors="replace"))) and word[0] == wid:
                raise Refusal(Code.WID_TAKEN, f"wid {wid!r} begins a line that is not a row; `muster lint` says why")
