"""Which workers a caller sees, and in what order."""

from collections.abc import Mapping
from datetime import tzinfo
from functools import cache

from muster.core.dispatcher.messages import Listed, ListWorkers, UsageReport
from muster.core.dispatcher.sessions import Projections, Roster, Session, state_of
from muster.core.registry.ownership import Process, is_own
from muster.core.registry.row import Row
from muster.core.registry.stamps import parse_stamp
from muster.core.registry.table import Table

_STATES = {"running": "running", "ended": "gone", "absent": "gone", "unknown": "unknown"}


def domain_of(row: Row) -> str | None:
    return row.get("source") or row.get("report_to")


def is_deleted(row: Row) -> bool:
    return "deleted=" in row.extra and row.get("deleted") is not None  # the first test is the quicker


def shown_rows(table: Table, wanted: ListWorkers, caller: str | None, sessions: Roster, zone: tzinfo) -> list[Row]:
    if wanted.all:
        rows = table.rows
    else:
        rows = [row for row in table.rows_mentioning(f"={caller}") if domain_of(row) == caller] if caller else []
    if not wanted.include_dead:
        rows = [row for row in rows if state_of(row, sessions, is_own=False) == "running"]

    @cache
    def newest_first(stamp: str) -> float:
        instant = parse_stamp(stamp, zone)
        return float("inf") if instant is None else -instant

    return sorted((row for row in reversed(rows) if not is_deleted(row)), key=lambda row: newest_first(row.started_at))


def listed(row: Row, names: Mapping[str, str], sessions: Roster, me: Process) -> Listed:
    session, name = row.get("sess"), names.get(row.wid)
    state = _STATES[state_of(row, sessions, not session and is_own(row, me))]
    title = f"{row.wid}·{name}" if name else row.wid
    return Listed(row.wid, row.status, session, title, row.get("ws"), row.started_at, state)


def usage_of(session: Session) -> UsageReport:
    projections = session.projections or Projections()
    return UsageReport(
        session_id=session.session_id,
        running=session.running,
        blank=session.blank,
        usage=projections.values,
        agent_preset=session.agent_preset,
        as_of_seq=projections.as_of_seq,
    )
