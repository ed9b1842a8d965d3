"""Which files in the results folder are whose reports, and what they say."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

Delivery = Literal["ok", "failed", "none", "unknown"]

HEADER_BYTES = 8192

_SECTION = re.compile(r"^## ", re.MULTILINE)
_STATUS = re.compile(r"^- status:[ \t]*(?P<failed>(?:ERR|FAIL)[A-Z]*:?)?(?P<reason>.*)", re.MULTILINE | re.IGNORECASE)
_WEIGHT = {"none": 0, "ok": 1, "unknown": 2, "failed": 3}


class Deliverable(msgspec.Struct, frozen=True):
    """`name` is the report that decided. `reason` is why the task failed, or why the outcome is unknown."""

    outcome: Delivery
    name: str = ""
    reason: str = ""


NOTHING = Deliverable("none")


def reports_by_wid(names: Iterable[str], wids: Iterable[str]) -> dict[str, list[str]]:
    """Gives each file name to the longest wid that it fits. `wids` is all that the table holds."""
    known, found = set(wids), dict[str, list[str]]()
    for name in names:
        stem = name[:-3] if name.endswith(".md") else ""
        while stem and stem not in known:
            stem = stem.rpartition("-")[0]
        if stem:
            found.setdefault(stem, []).append(name)
    return found


def read_report(name: str, head: bytes) -> Deliverable:
    """What a regular file says, given its first HEADER_BYTES."""
    if not head:
        return NOTHING
    header = _SECTION.split(head.decode("utf-8-sig", "replace").replace("\r", "\n"), 1)[0]
    status = _STATUS.search(header)
    if status and status["failed"]:
        return Deliverable("failed", name, status["reason"].strip() or "the report says ERR")
    return Deliverable("ok", name)


def weigh(reports: Sequence[Deliverable]) -> Deliverable:
    """One worker's outcome. It has succeeded only if no report says, or might say, otherwise."""
    return max(reports, key=lambda report: _WEIGHT[report.outcome], default=NOTHING)
