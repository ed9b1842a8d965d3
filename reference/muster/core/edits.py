"""The three ways to change a table: add a row, set its tokens, and move its status.

A `writer` of None is a script with no process to speak for. It adds rows with no owner, and changes only
such rows.
"""

from collections.abc import Mapping

from muster.core.machines import machine
from muster.core.refusal import Code, Refusal
from muster.core.registry import tokens
from muster.core.registry.numbers import parse_count
from muster.core.registry.ownership import Process, describe_owner, has_no_owner, is_own
from muster.core.registry.row import Row, Status
from muster.core.registry.stamps import format_stamp
from muster.core.registry.table import Table
from muster.core.registry.text import fold
from muster.core.registry.wids import TakenWids

REASON_LIMIT = 200  # code points (REG-40, REG-47)

_OWNER_KEYS = frozenset({"proc", "pid", "inst"})
_VERDICT_KEYS = frozenset({"ended_at", "fail"})
_FROZEN_KEYS = _VERDICT_KEYS | {"state"}


def add_row(
    table: Table,
    wid: str,
    values: Mapping[str, str],
    writer: Process | None,
    now: int,
    status: Status = Status.RUNNING,
) -> Table:
    """Adds a row that the writer owns (REG-31), under a wid that is safe and not taken (REG-29, REG-30)."""
    TakenWids(table, [wid]).take(wid)
    _refuse_reserved(values)
    extra = tokens.write("", {**(writer.tokens() if writer else {}), **values})
    return table.append(Row(wid, format_stamp(now), status, extra))


def set_tokens(table: Table, wid: str, values: Mapping[str, str], writer: Process | None) -> Table:
    """Sets tokens of a row (REG-32). Those of a verdict are frozen with it (REG-41)."""
    row = changeable_row(table, wid, writer)
    if not _FROZEN_KEYS.isdisjoint(values):
        _refuse_terminal(row)
    _refuse_reserved(values)
    return table.replace(with_tokens(row, values))


def move_row(table: Table, wid: str, event: str, writer: Process | None, now: int, reason: str = "") -> Table:
    """Changes the status of a row by an event of the status machine."""
    return table.replace(after_event(changeable_row(table, wid, writer), event, now, reason))


def changeable_row(table: Table, wid: str, writer: Process | None) -> Row:
    """Gives the one row of a wid, if it is the writer's own (REG-33)."""
    row = only_row(wid, table.rows_of(wid))
    if not (is_own(row, writer) if writer else has_no_owner(row)):
        who = f"process {writer.pid}" if writer else "a writer with no pid"
        raise Refusal(Code.NOT_OWNER, f"{wid!r} {describe_owner(row)}, so {who} may not change it")
    return row


def only_row(wid: str, rows: list[Row]) -> Row:
    """Gives the only one of a wid's rows. A wid with none (REG-33) or several (REG-37) does not change."""
    if not rows:
        raise Refusal(Code.NOT_FOUND, f"the table has no row for {wid[:80]!r}; if it has a line, see `muster lint`")
    if len(rows) > 1:
        raise Refusal(Code.DUPLICATE, f"{wid!r} has {len(rows)} rows, and nobody can tell which is current")
    return rows[0]


def with_tokens(row: Row, values: Mapping[str, str]) -> Row:
    return Row(row.wid, row.started_at, row.status, tokens.write(row.extra, values))


def after_event(row: Row, event: str, now: int, reason: str = "") -> Row:
    """Gives the row after one move of the status machine (REG-38), with the tokens that go with that move."""
    _refuse_terminal(row)
    status = machine("status").after(row.status, event)
    if status is None:
        raise Refusal(Code.ILLEGAL_MOVE, f"{row.wid!r} is {row.status}, so it cannot {event}")

    started_at, values = row.started_at, {}
    if event == "retry":  # REG-42
        retries = parse_count(row.get("retries"))
        if retries is None:
            raise Refusal(Code.ILLEGAL_MOVE, f"{row.wid!r} has an unreadable retry count, so it cannot retry")
        started_at, values = format_stamp(now), {"retries": str(retries + 1), "sess": ""}
    if is_terminal(status):  # REG-39, REG-46
        values = {"ended_at": format_stamp(now), "state": "idle" if row.get("state") else ""}
    if event == "fail":
        values["fail"] = fold(reason, REASON_LIMIT) or "unspecified-failure"  # REG-49
    if event == "stop":
        values["stop"] = fold(reason, REASON_LIMIT)
    return Row(row.wid, started_at, Status(status), tokens.write(row.extra, values))


def is_terminal(status: str) -> bool:
    return machine("status").is_final(status)


def _refuse_terminal(row: Row) -> None:
    if is_terminal(row.status):  # REG-41
        raise Refusal(Code.FROZEN, f"{row.wid!r} is {row.status}, and its verdict is frozen")


def _refuse_reserved(values: Mapping[str, str]) -> None:
    for key in values:
        if key in _OWNER_KEYS | _VERDICT_KEYS:
            source = "the writer's pid" if key in _OWNER_KEYS else "the row's verdict"
            raise Refusal(Code.BAD_VALUE, f"{key}= comes from {source}, and cannot be set by hand")
