"""The tool `list_workers`: which workers a caller sees, and in what order."""

from collections.abc import Mapping
from datetime import tzinfo
from functools import cache

from muster.core.dispatcher.context import Context
from muster.core.dispatcher.effects import Lengthy, Operation, ReadShortNames
from muster.core.dispatcher.messages import Listed, ListWorkers, Workers
from muster.core.dispatcher.sessions import SessionsIfKnown, state_of
from muster.core.registry.ownership import Process, is_own
from muster.core.registry.row import Row
from muster.core.registry.stamps import parse_stamp
from muster.core.registry.table import Table

_STATES = {"running": "running", "ended": "gone", "absent": "gone", "unknown": "unknown"}


def list_workers(context: Context, wanted: ListWorkers, caller: str | None) -> Operation[Workers]:
    """Lists the caller's workers (DSP-39). One list of the host's serves all rows (DSP-60)."""
    table = yield from context.read_table()
    sessions = yield from context.list_sessions()

    def describe() -> Operation[list[Listed]]:
        rows = shown_rows(table, wanted, caller, sessions, context.zone)
        names = yield from ReadShortNames([row.wid for row in rows])
        return [listed(row, names, sessions, context.me) for row in rows]

    workers = yield from Lengthy(describe())
    return Workers(domain=caller, all=wanted.all, count=len(workers), workers=workers)


def domain_of(row: Row) -> str | None:
    """Gives the session among whose workers the row is listed (DSP-39)."""
    return row.get("source") or row.get("report_to")


def is_deleted(row: Row) -> bool:
    return "deleted=" in row.extra and row.get("deleted") is not None  # the first test is the quicker


def shown_rows(
    table: Table, wanted: ListWorkers, caller: str | None, sessions: SessionsIfKnown, zone: tzinfo
) -> list[Row]:
    """Picks the rows to list (DSP-39), and puts the newest first (DSP-40)."""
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


def listed(row: Row, names: Mapping[str, str], sessions: SessionsIfKnown, me: Process) -> Listed:
    session, name = row.get("sess"), names.get(row.wid)
    state = _STATES[state_of(row, sessions, not session and is_own(row, me))]
    title = f"{row.wid}·{name}" if name else row.wid
    return Listed(row.wid, row.status, session, title, row.get("ws"), row.started_at, state)
