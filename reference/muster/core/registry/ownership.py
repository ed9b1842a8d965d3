"""Which process a row belongs to."""

import msgspec

from muster.core.registry.diagnosis import is_quoted
from muster.core.registry.numbers import parse_pid
from muster.core.registry.row import Row
from muster.core.registry.table import Table


class Process(msgspec.Struct, frozen=True):
    """`inst` tells apart processes that have had the same pid. It begins `<pid>:`, or is empty."""

    pid: int
    inst: str = ""

    def tokens(self) -> dict[str, str]:
        return {"proc": str(self.pid), "inst": self.inst}


def owner_of(row: Row) -> Process | None:
    """The process to probe for this row, or None if that is unknown."""
    procs = row.values("proc")
    claims = set(procs if any(procs) else row.values("pid"))
    pid = parse_pid(claims.pop()) if len(claims) == 1 else None
    return None if pid is None else Process(pid, _inst(row, pid))


def has_no_owner(row: Row) -> bool:
    """True if the row claims no owner at all, as opposed to one that cannot be read or that quotes may hide."""
    claims = row.values("proc") + row.values("pid")
    return set(claims) <= {"", "-"} and not is_quoted(row.extra)


def whose(row: Row) -> str:
    """For a refusal, after the wid."""
    if owner := owner_of(row):
        return f"belongs to process {owner.pid}"
    return "names no readable owner" + " (its fourth column is in quotes; remove them)" * is_quoted(row.extra)


def is_own(row: Row, me: Process) -> bool:
    return set(row.values("proc")) == {str(me.pid)} and (not me.inst or _inst(row, me.pid) in ("", me.inst))


def own_rows(table: Table, me: Process) -> list[Row]:
    return [row for row in table.rows_mentioning(f"proc={me.pid}") if is_own(row, me)]


def _inst(row: Row, pid: int) -> str:
    # Older writers restamp only `proc`, so an `inst` that names another pid is a leftover.
    inst = row.get("inst") or ""
    return inst if inst.startswith(f"{pid}:") else ""
