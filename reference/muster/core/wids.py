"""Which names a new worker may take."""

from bisect import bisect_left, insort

from muster.core import grammar
from muster.core.refusal import Refusal
from muster.core.table import Table

_SAFE_WID = grammar.pattern("safe_wid")


def is_safe(wid: str) -> bool:
    """Whether a path may be built from this wid."""
    return bool(_SAFE_WID.fullmatch(wid))


class TakenWids:
    """The wids of one table, sorted so that each new one is checked without reading them all."""

    def __init__(self, table: Table) -> None:
        self._wids = sorted(table.occupied_wids(), key=str.lower)

    def take(self, wid: str) -> None:
        if not is_safe(wid):
            rule = "1 to 64 ASCII letters, digits, '_' or '-', beginning with a letter or digit"
            raise Refusal("bad-wid", f"wid {wid[:80]!r} is not safe in a file name: use {rule}")
        # Reports are named `<wid>-….md`, and some disks ignore letter case.
        stem = wid.lower() + "-"
        for near in (stem, *(stem[:at] for at, letter in enumerate(stem) if letter == "-")):
            at = bisect_left(self._wids, near, key=str.lower)
            for taken in self._wids[at : at + 1]:
                other_stem = taken.lower() + "-"
                if stem.startswith(other_stem) or other_stem.startswith(stem):
                    clash = "is already in the table" if taken == wid else f"would share files with {taken!r}"
                    raise Refusal("wid-taken", f"wid {wid!r} {clash}, and a wid is never used twice")
        insort(self._wids, wid, key=str.lower)


def require_free(table: Table, wid: str) -> None:
    TakenWids(table).take(wid)
