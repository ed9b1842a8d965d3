"""Gathers the evidence on unfinished rows, and has the core judge it. Nothing here writes."""

from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from muster.core.deliverables import NOTHING, Deliverable
from muster.core.dispatcher.findings import Finding, Round
from muster.core.dispatcher.receipts import indebted_rows
from muster.core.dispatcher.sessions import state_of
from muster.core.refusal import Refusal
from muster.core.row import Row, Status
from muster.core.verdicts import Owner
from muster.runtime.dispatcher.base import Base

UNFINISHED = Status.PROVISIONING, Status.RUNNING


class Survey(NamedTuple):
    """`foreign` counts the unfinished rows that are not ours to judge. `sidecars` has those of each retry."""

    findings: list[Finding]
    foreign: int
    duplicates: list[str]
    indebted: list[Row]
    deliverables: dict[str, Deliverable]
    sidecars: dict[str, dict[str, str]]


def survey(base: Base, round_: Round, owner_of: Callable[[Row], Owner]) -> Survey:
    repeated = round_.table.repeated_wids
    unfinished = [row for row in round_.table.rows if row.status in UNFINISHED]
    owned = [(row, owner_of(row)) for row in unfinished if row.wid not in repeated]
    ours = [(row, owner) for row, owner in owned if owner != "other"]

    quiet = [row.wid for row, owner in ours if state_of(row, round_.sessions, owner == "own") != "running"]
    indebted = indebted_rows(round_.table)
    deliverables = base.deliverables(round_.table, {*quiet, *(row.wid for row in indebted)})
    findings, sidecars = [], {}
    for row, owner in ours:
        finding = round_.judge(row, owner, deliverables.get(row.wid, NOTHING))
        if finding.rule.then == "retry":
            try:
                sidecars[row.wid] = base.sidecars(row.wid)
                finding = round_.judge(row, owner, NOTHING, sidecars[row.wid])
            except (OSError, UnicodeError) as error:
                finding = round_.judge(row, owner, Deliverable("unknown", reason=f"a sidecar is unreadable: {error}"))
        findings.append(finding)
    duplicates = sorted(repeated.intersection(row.wid for row in unfinished))
    return Survey(findings, len(owned) - len(ours), duplicates, indebted, deliverables, sidecars)


def zone_named(name: str | None) -> tzinfo:
    """The zone of stamps without `Z`. With no name, it is the machine's."""
    try:
        return ZoneInfo(name) if name else _MachineZone()
    except (KeyError, ValueError, OSError):
        raise Refusal("bad-settings", f"{name!r} is not an IANA time zone, such as Asia/Shanghai") from None


class _MachineZone(tzinfo):
    """The standard library offers only the machine's present offset, which is wrong for half of the year."""

    def utcoffset(self, moment: datetime | None) -> timedelta | None:
        try:
            return moment.replace(tzinfo=None).astimezone().utcoffset() if moment else None
        except (OverflowError, ValueError):  # the first and last days of the calendar
            return timedelta()

    def dst(self, moment: datetime | None) -> None:
        return None

    def tzname(self, moment: datetime | None) -> None:
        return None
