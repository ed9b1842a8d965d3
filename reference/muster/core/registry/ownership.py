"""Which process a row belongs to."""

import msgspec

from muster.core.registry.diagnosis import is_quoted
from muster.core.registry.numbers import parse_pid
from muster.core.registry.row import Row
from muster.core.registry.table import Table


class Process(msgspec.Struct, frozen=True):
    """A process. `inst` tells apart those that have had the same pid (LCK-20); it begins `<pid>:`, or is empty."""

    pid: int
    inst: str = ""

    def tokens(self) -> dict[str, str]:
        return {"proc": str(self.pid), "inst": self.inst}


def owner_of(row: Row) -> Process | None:
    """Gives the one process that all `proc` tokens name (REG-25), or else all `pid` tokens (REG-26), if any."""
    procs = row.values("proc")
    claims = set(procs if any(procs) else row.values("pid"))
    pid = parse_pid(claims.pop()) if len(claims) == 1 else None
    return None if pid is None else Process(pid, _inst(row, pid))


def has_no_owner(row: Row) -> bool:
    """Tells whether the row claims no owner at all, as opposed to one that cannot be read or that quotes may hide."""
    claims = row.values("proc") + row.values("pid")
    return set(claims) <= {"", "-"} and not is_quoted(row.extra)


def describe_owner(row: Row) -> str:
    """Says who owns a row, in words that follow its wid, such as "belongs to process 7"."""
    if owner := owner_of(row):
        return f"belongs to process {owner.pid}"
    if is_quoted(row.extra):
        return "names no readable owner (its fourth column is in quotes; remove them)"
    return "names no readable owner"


def is_own(row: Row, me: Process) -> bool:
    """Tells whether `proc` names this process, and `inst` no other with its pid (REG-27)."""
    return set(row.values("proc")) == {str(me.pid)} and (not me.inst or _inst(row, me.pid) in ("", me.inst))


def own_rows(table: Table, me: Process) -> list[Row]:
    """Lists the rows that a process sees (REG-27)."""
    return [row for row in table.rows_mentioning(f"proc={me.pid}") if is_own(row, me)]


def _inst(row: Row, pid: int) -> str:
    # Older writers restamp only `proc`, so an `inst` that names another pid is a leftover.
    inst = row.get("inst") or ""
    return inst if inst.startswith(f"{pid}:") else ""
