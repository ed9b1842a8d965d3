"""Counts of one process's workers."""

from collections import Counter

import msgspec

from muster.core.registry.row import Row, Status


class Summary(msgspec.Struct, frozen=True):
    total: int
    by_status: dict[str, int]
    by_state: dict[str, int]


def summarise(rows: list[Row]) -> Summary:
    """Counts the rows by status, and the RUNNING ones by state (REG-28)."""
    running = Status.RUNNING  # an enum's member is slow to look up
    statuses = Counter([row.status for row in rows])
    states = Counter([row.get("state") for row in rows if row.status is running])
    known = {state: states[state] for state in ("idle", "in-turn")}
    by_state = known | {"running": states.total() - sum(known.values())}
    return Summary(len(rows), {status.value: statuses[status] for status in Status}, by_state)
