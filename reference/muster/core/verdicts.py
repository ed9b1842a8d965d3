"""What becomes of a RUNNING row: the evidence that spec/tables/verdict.toml asks for, and its answer."""

from collections.abc import Callable
from datetime import UTC, tzinfo
from functools import cache
from typing import Literal

from muster.core.decisions import Rule, decision_table
from muster.core.deliverables import Outcome
from muster.core.liveness import Liveness
from muster.core.numbers import parse_count
from muster.core.ownership import Process, is_own, owner_of
from muster.core.row import Row
from muster.core.stamps import has_aged

Owner = Literal["own", "dead", "other"]
Session = Literal["running", "ended", "absent", "unknown"]
Age = Literal["young", "reached", "unknown"]
Retry = Literal["ready", "no-agent", "no-brief", "used-up"]


@cache
def judge(owner: Owner, session: Session, deliverable: Outcome, age: Age, retry: Retry, recovering: bool) -> Rule:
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
    return "unknown" if aged is None else "reached" if aged else "young"


def retry_of(count: str | None, max_retries: int, has_brief: bool, has_agent: bool = True) -> Retry:
    """Whether a worker whose `retries` token is `count` can be started again."""
    retries = parse_count(count)
    if retries is None or retries >= max_retries:
        return "used-up"
    return "no-brief" if not has_brief else "ready" if has_agent else "no-agent"
