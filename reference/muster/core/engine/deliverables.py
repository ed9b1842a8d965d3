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
    """Gives each file name to the longest wid that it fits (ENG-27). `wids` is all that the table holds."""
    known, found = set(wids), dict[str, list[str]]()
    for name in names:
        stem = name[:-3] if name.endswith(".md") else ""
        while stem and stem not in known:
            stem = stem.rpartition("-")[0]
        if stem:
            found.setdefault(stem, []).append(name)
    return found


def read_report(name: str, head: bytes) -> Deliverable:
    """Reads the status line in the first HEADER_BYTES of a regular file (ENG-28), however it is spelt (ENG-29)."""
    if not head:
        return NOTHING
    header = _SECTION.split(head.decode("utf-8-sig", "replace").replace("\r", "\n"), 1)[0]
    status = _STATUS.search(header)
    if status and status["failed"]:
        return Deliverable("failed", name, status["reason"].strip() or "the report says ERR")
    return Deliverable("ok", name)


def weigh(reports: Sequence[Deliverable]) -> Deliverable:
    """Gives one worker's deliverable. It is `ok` only if no report says, or might say, otherwise (ENG-30)."""
    return max(reports, key=lambda report: _WEIGHT[report.outcome], default=NOTHING)
