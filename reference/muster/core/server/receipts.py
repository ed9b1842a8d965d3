"""The words of a server's receipt."""

import re

from muster.core.engine import receipts
from muster.core.registry.row import Row

OPERATOR = "session-operator"
"""The recipient of a worker that names none. Its receipts go only to the log."""

_OPENING = re.compile(r"WORKER_(\S+)_(DONE|FAILED) ")


def receipt(row: Row, report: str, reply: str) -> str:
    """Gives an engine's receipt (ENG-24), with the key by which a recipient can drop a second copy (DSP-37)."""
    reason = row.get("fail") or ""
    opening = receipts.receipt(row, reason, report)
    answer = receipts.receipt(row, reason, report, reply).removeprefix(opening)
    return f"{opening} (key: {row.wid}:{row.get('retries') or 0}){answer}"


def wid_in(receipt: str) -> str | None:
    """Gives the wid of the worker that a receipt tells of, or None if the text is no receipt."""
    opening = _OPENING.match(receipt)
    return opening[1] if opening else None


def status_in(receipt: str) -> str | None:
    opening = _OPENING.match(receipt)
    return opening[2] if opening else None
