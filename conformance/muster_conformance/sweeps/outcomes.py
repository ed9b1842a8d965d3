"""What a play showed after one of its steps, and how that may differ from the control: the same step with no fault."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster_conformance.adapters.protocol import Reply

_WORK_TOKENS = "retries", "notify", "archived"


class Outcome(msgspec.Struct):
    """The table `before` and `after` a step, the replies to the step's requests, and a count of its callbacks."""

    before: Table
    after: Table
    mode: int | None
    replies: list[tuple[str, Reply]]
    callbacks: Counter[str]


def is_success(reply: Reply) -> bool:
    """A tool that fails has a result, in which `ok` is false."""
    return reply.result is not None and reply.result.get("output", reply.result).get("ok") is not False


def standing(row: Row | None) -> str:
    """Says how far a worker has come, and leaves out what differs from one play to the next."""
    if row is None:
        return "not in the table"
    words = [f"{key}={value}" for key in _WORK_TOKENS if (value := row.get(key)) not in (None, "0")]
    words += [key for key in ("sess", "deleted") if row.get(key)]
    return f"{row.status} ({' '.join(words)})" if words else str(row.status)


def comparable_rows(table: Table) -> list[Row]:
    """A row is matched with another table's by its wid, which says nothing where the wid has several rows (REG-37)."""
    return [row for row in table.rows if row.wid not in table.repeated_wids]


def unlike_rows(control: Table, seen: Table) -> Iterator[str]:
    """Says of each row that differs how it does."""
    for wid in dict.fromkeys(row.wid for row in (*control.rows, *seen.rows)):
        usual, found = standing(control.find(wid)), standing(seen.find(wid))
        if usual != found:
            yield f"{wid} is {found}, and with no trouble it is {usual}"


def unlike_replies(control: Outcome, seen: Outcome) -> Iterator[str]:
    for (op, usual), (_, found) in zip(control.replies, seen.replies, strict=False):
        if is_success(usual) and not is_success(found):
            yield f"{op} fails"


def differences(control: Outcome, seen: Outcome) -> Iterator[str]:
    """For a fault that has to change nothing."""
    yield from unlike_replies(control, seen)
    yield from unlike_rows(control.after, seen.after)
    for op in sorted(control.callbacks | seen.callbacks):
        if control.callbacks[op] != seen.callbacks[op]:
            yield f"the count of calls of {op} is {seen.callbacks[op]}, and with no trouble {control.callbacks[op]}"


def wrong_moves(control: Outcome, seen: Outcome) -> Iterator[str]:
    """For a round that could not get some evidence. It may leave a row, but may not decide otherwise about it."""
    for row in comparable_rows(seen.after):
        before, usual = seen.before.find(row.wid), control.after.find(row.wid)
        if not (before and usual) or _move(row) in (_move(before), _move(usual)):
            continue
        if not (_move(before)[1] != _move(row)[1] == _move(usual)[1]):  # a retry that was due may fail
            yield f"{row.wid} becomes {standing(row)}, and with no trouble it is {standing(usual)}"


def _move(row: Row) -> tuple[str, str]:
    return row.status, row.get("retries") or "0"
