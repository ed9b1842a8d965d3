"""What becomes of a RUNNING row: the evidence that spec/tables/verdict.toml asks for, and its answer."""

from collections.abc import Callable
from datetime import UTC, tzinfo
from functools import cache
from typing import Literal

import msgspec

from muster.core.decisions import Rule, decision_table
from muster.core.edits import after_event
from muster.core.engine.deliverables import Deliverable, Delivery
from muster.core.lock.liveness import Liveness
from muster.core.registry.ownership import Process, is_own, owner_of
from muster.core.registry.row import Row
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


class Decision(msgspec.Struct, frozen=True):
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
    def needs_a_person(self) -> bool:
        """Whether the row stays as it is for a reason that no later round is likely to remove."""
        return self.rule.then == "alert" or self.rule.name in ("not-ours", "probe-error")

    def close(self, row: Row, now: int) -> Row:
        """Gives the verdict to `row`, which is this one as it stands under the lock."""
        return after_event(row, self.rule.then, now, self.reason)

    def __str__(self) -> str:
        return f"{self.row.wid} {self.rule.name}: {self.rule.then} {self.reason}".rstrip()


@cache
def judge(owner: Owner, session: SessionState, deliverable: Delivery, age: Age, retry: Retry, recovering: bool) -> Rule:
    """The rule that decides. Its `then` is `leave`, `alert`, or the status event `finish`, `fail` or `retry`."""
    return decision_table("verdict").decide(
        owner=owner, session=session, deliverable=deliverable, age=age, retry=retry, recovering=recovering
    )


def whose(row: Row, me: Process, liveness: Callable[[Process], Liveness]) -> Owner:
    """A row that is not ours is another's, unless it names an owner who is proved dead."""
    if is_own(row, me):
        return "own"
    if (process := owner_of(row)) is None:
        return "other"
    return "dead" if liveness(process) == "dead" else "other"


def age_of(row: Row, now: int, grace_ms: int, zone: tzinfo = UTC) -> Age:
    aged = has_aged(row.started_at, now, grace_ms, zone)
    if aged is None:
        return "unknown"
    return "reached" if aged else "young"


def retry_of(retries: int | None, max_retries: int, has_brief: bool, has_agent: bool = True) -> Retry:
    """Whether a worker can be started again. `retries` is None if its count is malformed."""
    if retries is None or retries >= max_retries:
        return "used-up"
    if not has_brief:
        return "no-brief"
    return "ready" if has_agent else "no-agent"
