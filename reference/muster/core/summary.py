"""Counts of one process's workers."""

import msgspec

from muster.core.row import Row, Status


class Summary(msgspec.Struct, frozen=True):
    total: int
    by_status: dict[str, int]
    by_state: dict[str, int]


def summarise(rows: list[Row]) -> Summary:
    by_status = {status.value: 0 for status in Status}
    by_state = {"idle": 0, "in-turn": 0, "running": 0}
    for row in rows:
        by_status[row.status] += 1
        if row.status == Status.RUNNING:
            state = row.get("state") or ""
            by_state[state if state in by_state else "running"] += 1
    return Summary(len(rows), by_status, by_state)
