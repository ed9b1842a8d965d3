"""What becomes of a RUNNING row: the evidence that spec/tables/verdict.toml asks for, and its answer."""

from collections.abc import Callable
from datetime import UTC, tzinfo
from functools import cache
from typing import Literal, NamedTuple

import msgspec

from muster.core.decisions import Rule, decision_table
from muster.core.edits import after_event
from muster.core.engine.deliverables import Deliverable, Delivery
from muster.core.lock.liveness import Liveness
from muster.core.machines import machine
from muster.core.registry.ownership import Process, is_own, owner_of
from muster.core.registry.revisions import Revision, claim
from muster.core.registry.row import Row, Status
from muster.core.registry.stamps import has_aged

Owner = Literal["own", "dead", "other"]
SessionState = Literal["running", "ended", "absent", "unknown"]
Age = Literal["young", "reached", "unknown"]
Retry = Literal["ready", "no-agent", "no-brief", "used-up"]

# By the rule's name. Where a report decides, or cannot be read, the reason is the deliverable's own.
_REASONS = {
    "not-ours": "the wid has several rows",  # no other row that is not ours is ever put to the table
    "recovered": "recovered: the owner is dead, and nothing was delivered",
    "stale": "its owner is dead, but its session is not proved gone",
    "age-unknown": "its stamp is unreadable or in the future",
    "ghost": "ghost: the owner is dead, the session is gone, and nothing was delivered",
    "retries-used-up": "no deliverable, and no retry is left",
    "no-brief": "no deliverable, and no brief to retry from",
    # Those of reconcile.toml
    "doubtful": "a session may be its own, but that cannot be proved",
    "unproven": "its owner is dead, but the host lists no session at all",
    "never-started": "reconciled: the spawn was cut short, and left no session",
}


class Verdict(NamedTuple):
    """An event of the status machine that ends a task, and what the receipt is to say of it."""

    event: str
    reason: str = ""
    report: str = ""
    reply: str = ""
    claimant: Process | None = None  # who takes the row from its dead owner first (ENG-46)

    def revision(self, judged: Row, now: int) -> Revision:
        """Gives the verdict to the row, if that is still as it was judged (ENG-39)."""
        return Revision(judged, lambda row: self.give(row, now))

    def give(self, row: Row, now: int) -> Row:
        return after_event(claim(row, self.claimant, now) if self.claimant else row, self.event, now, self.reason)


class Judgement(msgspec.Struct, frozen=True):
    """What a round makes of one row."""

    row: Row
    rule: Rule
    deliverable: Deliverable

    @property
    def reason(self) -> str:
        return _REASONS.get(self.rule.name) or self.deliverable.reason

    @property
    def is_change(self) -> bool:
        return self.rule.then not in ("leave", "alert")

    @property
    def is_verdict(self) -> bool:
        return self.rule.then in ("finish", "fail")

    @property
    def verdict(self) -> Verdict:
        return Verdict(self.rule.then, self.reason, self.deliverable.name)

    @property
    def status(self) -> Status:
        """Gives the status of the row once this is carried out. A row that is retried or promoted is RUNNING."""
        if self.is_verdict:
            return Status(machine("status").after(self.row.status, self.rule.then) or self.row.status)
        return Status.RUNNING if self.is_change else self.row.status

    @property
    def needs_a_person(self) -> bool:
        """Tells whether the row stays as it is for a reason that no later round is likely to remove."""
        return self.rule.then == "alert" or self.rule.name in ("not-ours", "probe-error")

    def __str__(self) -> str:
        return f"{self.row.wid} {self.rule.name}: {self.rule.then} {self.reason}".rstrip()


@cache
def judge(owner: Owner, session: SessionState, deliverable: Delivery, age: Age, retry: Retry, recovering: bool) -> Rule:
    """Finds the rule that decides (ENG-31). Its `then` is `leave`, `alert`, or an event of the status machine."""
    return decision_table("verdict").decide(
        owner=owner, session=session, deliverable=deliverable, age=age, retry=retry, recovering=recovering
    )


def owner_evidence(row: Row, me: Process, liveness: Callable[[Process], Liveness]) -> Owner:
    """Says whose the row is. One that is not own is another's, unless it names an owner who is proved dead."""
    if is_own(row, me):
        return "own"
    if (process := owner_of(row)) is None:
        return "other"
    return "dead" if liveness(process) == "dead" else "other"


def age_of(row: Row, now: int, grace_ms: int, zone: tzinfo = UTC) -> Age:
    """Tells whether the row's grace period is over (ENG-33). An unknown age is neither answer (REG-24)."""
    aged = has_aged(row.started_at, now, grace_ms, zone)
    if aged is None:
        return "unknown"
    return "reached" if aged else "young"


def retry_of(retries: int | None, max_retries: int, has_brief: bool, has_agent: bool = True) -> Retry:
    """Tells whether a worker can be started again (ENG-34, ENG-35). `retries` is None if its count is malformed."""
    if retries is None or retries >= max_retries:
        return "used-up"
    if not has_brief:
        return "no-brief"
    return "ready" if has_agent else "no-agent"
