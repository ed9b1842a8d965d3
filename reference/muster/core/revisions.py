"""Changes that were decided on an earlier reading of the table, and are checked again under the lock."""

from collections.abc import Callable, Collection, Sequence

import msgspec

from muster.core.edits import with_tokens
from muster.core.ownership import Process, owner_of
from muster.core.refusal import Refusal
from muster.core.row import Row
from muster.core.table import Table
from muster.core.wids import TakenWids

_FEW = 16  # up to here, searching the bytes for each wid is quicker than reading every row


class Revision(msgspec.Struct, frozen=True):
    """Applies `edit` to the row if it is still as `judged`. With no edit, `judged` is a new row to add."""

    judged: Row
    edit: Callable[[Row], Row] | None = None


def claim(row: Row, me: Process, now: int) -> Row:
    """The row, taken over from its dead owner."""
    mark = f"{me.pid}@{now // 1000}"
    return with_tokens(row, {**me.tokens(), "lease": mark, "claimed": mark})


def still_as_judged(current: Row, judged: Row) -> bool:
    """Whether this is the same attempt, with the same owner and status. Bookkeeping tokens may differ."""
    return current == judged or _attempt(current) == _attempt(judged)


def revise(table: Table, revisions: Sequence[Revision]) -> tuple[Table, list[Row | Refusal]]:
    """Applies the revisions in order, in one pass. Each gives the row that it made, or why it was refused."""
    rows = _rows_of(table, {revision.judged.wid for revision in revisions if revision.edit})
    taken = TakenWids(table, (revision.judged.wid for revision in revisions if not revision.edit))
    added: list[Row] = []
    changed: dict[str, Row] = {}
    outcomes: list[Row | Refusal] = []
    for revision in revisions:
        wid = revision.judged.wid
        try:
            if revision.edit:
                row = changed[wid] = revision.edit(_current(rows.get(wid, []), revision.judged))
            else:
                taken.take(wid)
                added.append(row := revision.judged)
        except Refusal as refusal:
            outcomes.append(refusal)
        else:
            rows[wid] = [row]
            outcomes.append(row)
    table = table.append(*added) if added else table
    return table.replace(*changed.values()) if changed else table, outcomes


def _attempt(row: Row) -> tuple[object, ...]:
    return row.status, row.started_at, row.get("sess"), row.get("retries"), row.get("host"), owner_of(row)


def _rows_of(table: Table, wids: Collection[str]) -> dict[str, list[Row]]:
    if len(wids) <= _FEW:
        return {wid: table.rows_of(wid) for wid in wids}
    rows: dict[str, list[Row]] = {}
    for row in table.rows:
        if row.wid in wids:
            rows.setdefault(row.wid, []).append(row)
    return rows


def _current(rows: list[Row], judged: Row) -> Row:
    if not rows:
        raise Refusal("not-found", f"the row of {judged.wid!r} has vanished")
    if len(rows) > 1:
        raise Refusal("duplicate", f"{judged.wid!r} has {len(rows)} rows, and nobody can tell which is current")
    if not still_as_judged(rows[0], judged):
        raise Refusal("overtaken", f"the row of {judged.wid!r} has changed since it was judged")
    return rows[0]
