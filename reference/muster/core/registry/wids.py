"""Which names a new worker may take."""

from collections.abc import Iterable

from muster.core import grammar
from muster.core.refusal import Code, Refusal
from muster.core.registry.table import Table

_SAFE_WID = grammar.pattern("safe_wid")


def is_safe(wid: str) -> bool:
    """Whether a path may be built from this wid."""
    return bool(_SAFE_WID.fullmatch(wid))


def require_safe(wid: str) -> None:
    if not is_safe(wid):
        rule = "1 to 64 ASCII letters, digits, '_' or '-', beginning with a letter or digit"
        raise Refusal(Code.BAD_WID, f"wid {wid[:80]!r} is not safe in a file name: use {rule}")


class TakenWids:
    """Reports are named `<wid>-….md`, and some disks ignore letter case. So no `<wid>-` may begin another."""

    def __init__(self, table: Table, wanted: Iterable[str]) -> None:
        # Wids that clash agree up to their first `-`, so most of the table is of no interest.
        heads = {wid.lower().partition("-")[0] for wid in wanted if is_safe(wid)}
        self._wids = table.occupied_wids(heads.pop() if len(heads) == 1 else "") if heads else []
        self._stems = "-\n".join(["", *self._wids, ""]).lower()  # one text is searched far quicker than a list

    def take(self, wid: str) -> None:
        require_safe(wid)
        stem = wid.lower() + "-"
        shorter = (stem[: at + 1] + "\n" for at, letter in enumerate(stem) if letter == "-")
        for clashing in (*shorter, stem):
            if (at := self._stems.rfind("\n" + clashing)) >= 0:
                taken = self._wids[self._stems.count("\n", 0, at)]
                clash = "is already in the table" if taken == wid else f"would share files with {taken!r}"
                raise Refusal(Code.WID_TAKEN, f"wid {wid!r} {clash}, and a wid is never used twice")
        self._wids.append(wid)
        self._stems += stem + "\n"
