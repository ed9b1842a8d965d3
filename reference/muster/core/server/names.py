"""Says why a wid cannot be had, and finds one that can."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from muster.core.registry.table import Table
from muster.core.registry.wids import clash

_STEM_LIMIT = 56  # leaves room for a number in a wid of 64 characters


def beginning_of(wid: str) -> str:
    """Gives what a wid has in common with all of its alternatives, and all that could clash with them."""
    return re.split("[-_]", wid[:_STEM_LIMIT])[0]


def relatives(table: Table, wid: str) -> list[str]:
    """Lists the taken wids with which `wid`, or any of its `alternatives`, could clash."""
    beginning = beginning_of(wid).lower()
    return [other for other in table.occupied_wids() if other.lower().startswith(beginning)]


def rival_of(wid: str, taken: Sequence[str]) -> str | None:
    """Gives the taken wid that is in the way of this one, if any (REG-30)."""
    return wid if wid in taken else next((other for other in taken if clash(wid, other)), None)


def alternatives(wid: str, taken: Sequence[str]) -> Iterator[str]:
    """Yields wids like this one that clash with none that is taken: `fix_login` for `fix-login`, `fix_2` for `fix`."""
    lower = {other.lower() for other in taken}
    heads = {other[:at] for other in lower if "-" in other for at, letter in enumerate(other) if letter == "-"}
    stem = wid
    if any(wid[:at].lower() in lower for at, letter in enumerate(wid) if letter == "-"):
        stem = wid.replace("-", "_")
        if stem.lower() not in lower and stem.lower() not in heads:
            yield stem
    # A second retry is fix_3, and not fix_2_2. But task_2 beside task_1 is no retry of anything.
    if (numbered := re.fullmatch(r"(.+)_[0-9]+", stem)) and numbered[1].lower() in lower:
        stem = numbered[1]
    for number in count(2):
        other = f"{stem[:_STEM_LIMIT]}_{number}"
        if other.lower() not in lower and other.lower() not in heads:
            yield other


def why_taken(wid: str, rival: str | None, offer: str) -> str:
    if rival in (None, wid):
        return f"the wid {wid!r} is taken, and a wid is never used twice. Use {offer!r}, which is free"
    if rival.lower() == wid.lower():
        why = "some disks ignore case, so they would share files"
    else:
        shorter, longer = sorted([wid, rival], key=len)
        why = f"reports are named <wid>-….md, so one of {longer!r} would pass for one of {shorter!r}"
    return f"the wid {wid!r} cannot follow {rival!r}: {why}. Use {offer!r}, which is free"
