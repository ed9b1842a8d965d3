"""The decisions of one round of the watchdog, or of one recovery."""

from collections.abc import Callable, Mapping

import msgspec

from muster.core.decisions import Rule
from muster.core.deliverables import Deliverable
from muster.core.edits import after_event
from muster.core.engine.rows import Identity
from muster.core.ownership import Process, owner_of
from muster.core.row import Row, Status
from muster.core.table import Table
from muster.core.verdicts import judge

SWITCH = "CELESTEA_WORKER_RECOVER"

_REASONS = {
    "not-ours": "the wid has several rows",
    "recovered": "recovered: its owner died before it delivered",
    "age-unknown": "its stamp is unreadable or in the future",
    "retries-used-up": "no deliverable, and no retry is left",
    "no-brief": "no deliverable, and its brief is no longer known",
}


class Decision(msgspec.Struct, frozen=True):
    row: Row
    rule: Rule
    deliverable: Deliverable

    @property
    def reason(self) -> str:
        return _REASONS.get(self.rule.name) or self.deliverable.reason

    @property
    def is_verdict(self) -> bool:
        return self.rule.then in ("finish", "fail")

    def close(self, row: Row, now: int) -> Row:
        return after_event(row, self.rule.then, now, self.reason)

    def __str__(self) -> str:
        return f"{self.row.wid} {self.rule.name}: {self.rule.then} {self.reason}".rstrip()


def recovery_is_on(environment: Mapping[str, str]) -> bool:
    return environment.get(SWITCH) == "1"


def running(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row.status == Status.RUNNING]


def abandoned(table: Table, me: Identity, is_dead: Callable[[Process], bool]) -> list[Row]:
    """The RUNNING rows of this host whose owner is proved dead."""
    foreign = [row for row in running(table.rows) if me.may_hold(row) and not me.owns(row)]
    return [row for row in foreign if (owner := owner_of(row)) and is_dead(owner)]


def recovered(row: Row, deliverable: Deliverable) -> Decision:
    """Sessions and briefs died with their process, so neither age nor a retry can matter."""
    return Decision(row, judge("dead", "absent", deliverable.outcome, "unknown", "no-brief", True), deliverable)
