"""Changes that were decided on an earlier reading of the table, and are checked again under the lock."""

from collections.abc import Callable, Sequence

import msgspec

from muster.core.edits import only_row, with_tokens
from muster.core.refusal import Code, Refusal
from muster.core.registry.ownership import Process, owner_of
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster.core.registry.wids import TakenWids

Result = Row | Refusal
"""The row that a revision made, or why it was refused."""


class Revision(msgspec.Struct, frozen=True):
    """Applies `edit` to the row if it is still as `judged`. With no edit, `judged` is a new row to add."""

    judged: Row
    edit: Callable[[Row], Row] | None = None


def claim(row: Row, me: Process, now: int) -> Row:
    """Takes a row over from its dead owner (ENG-46)."""
    mark = f"{me.pid}@{now // 1000}"
    return with_tokens(row, {**me.tokens(), "lease": mark, "claimed": mark})


def revise(table: Table, revisions: Sequence[Revision]) -> tuple[Table, list[Result]]:
    """Applies the revisions in order, in one pass."""
    rows = table.rows_by_wid({revision.judged.wid for revision in revisions if revision.edit})
    taken = TakenWids(table, (revision.judged.wid for revision in revisions if not revision.edit))
    added: list[Row] = []
    changed: dict[str, Row] = {}
    results: list[Result] = []
    for revision in revisions:
        wid = revision.judged.wid
        try:
            if revision.edit:
                row = changed[wid] = revision.edit(_current(rows.get(wid, []), revision.judged))
            else:
                taken.take(wid)
                row = revision.judged
                added.append(row)
        except Refusal as refusal:
            results.append(refusal)
        else:
            rows[wid] = [row]
            results.append(row)
    if added:
        table = table.append(*added)
    if changed:
        table = table.replace(*changed.values())
    return table, results


def _current(rows: list[Row], judged: Row) -> Row:
    """Gives the row as it is now, if that is still the attempt that was judged (ENG-39). Other tokens may differ."""
    current = only_row(judged.wid, rows)
    if current == judged or _attempt(current) == _attempt(judged):
        return current
    raise Refusal(Code.OVERTAKEN, f"the row of {judged.wid!r} has changed since it was judged")


def _attempt(row: Row) -> tuple[object, ...]:
    return row.status, row.started_at, row.get("sess"), row.get("retries"), row.get("host"), owner_of(row)
