"""Verdicts, and the receipt and archiving that each one leaves to do."""

from muster.core.dispatcher.settings import Watch
from muster.core.edits import after_event, is_terminal, with_tokens
from muster.core.row import Row, Status
from muster.core.table import Table
from muster.core.text import fold

PENDING = "pending"


def with_verdict(
    row: Row, event: str, reason: str, now: int, watch: Watch, *, told_itself: bool = False, marked: bool = False
) -> Row:
    """The terminal row, with its debts written into it, so that a crash cannot lose them (DSP-37).

    `told_itself` says that the worker sent its own receipt, and `marked` that it has the sidecar `.autoDelete`.
    """
    row = after_event(row, event, now, reason)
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


def receipt(row: Row, report: str) -> str:
    outcome = "DONE" if row.status is Status.DONE else "FAILED"
    lines = [
        "（自动兜底回执 · celes-worker-spawn 0.3.3 代发）",
        f"WORKER_{row.wid}_AUTO_{outcome}",
        f"key: {row.wid}:{row.get('retries') or 0}",
        f"report: {report if report.isprintable() else fold(report, joiner=' ')}",
        f"reason: {row.get('fail') or 'delivered'}",
    ]
    return "\n".join(lines)
