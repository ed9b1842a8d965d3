"""What a verdict leaves to do: the fallback receipt, and archiving."""

from muster.core.dispatcher.settings import Watch
from muster.core.edits import is_terminal, with_tokens
from muster.core.registry.row import Row, Status
from muster.core.registry.table import Table

PENDING = "pending"


def with_debts(row: Row, watch: Watch, *, told_itself: bool = False, marked: bool = False) -> Row:
    """A row that has just had its verdict, with its debts written in, so that a crash cannot lose them (DSP-37).

    `told_itself` says that the worker sent its own receipt, and `marked` that it has the sidecar `.autoDelete`.
    """
    debts = {}
    if row.get("report_to") and watch.auto_receipt and not told_itself:
        debts["notify"] = PENDING
    if row.status is Status.DONE and (marked or row.get("autodel") == "1"):
        debts["archived"] = PENDING
    return with_tokens(row, debts)


def indebted_rows(table: Table) -> list[Row]:
    rows = table.rows_mentioning(f"={PENDING}")
    return [row for row in rows if is_terminal(row.status) and PENDING in (row.get("notify"), row.get("archived"))]


def is_deliverable_to(recipient: str) -> bool:
    return recipient.startswith("session-")
