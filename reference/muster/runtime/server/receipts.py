"""The log of every receipt that the servers on one folder have sent. Like the table, it is never cut."""

from contextlib import suppress
from pathlib import Path

from muster.core.server.receipts import wid_in
from muster.runtime.clock import wall_clock
from muster.runtime.logs import TORN, append_events

RECEIPTS = "receipts.log"
OLDER_RECEIPTS = f"{RECEIPTS}.1"  # a folder of version 0.1.0 may have this too


def log_receipt(base: Path, receipt: str) -> None:
    """Appends a receipt, or raises `OSError`."""
    append_events(base / RECEIPTS, wall_clock(), receipt)


def read_receipts(base: Path, wid: str | None) -> list[str]:
    """Gives one worker's receipts, or with no wid all, oldest first. A line that was cut short is no receipt."""
    lines, needle = [], f" WORKER_{wid or ''}"
    for name in OLDER_RECEIPTS, RECEIPTS:
        with suppress(FileNotFoundError), open(base / name, encoding="utf-8", errors="replace") as log:
            lines += [line[:-1] for line in log if needle in line and _is_whole_receipt(line, wid)]
    return lines


def _is_whole_receipt(line: str, wid: str | None) -> bool:
    found = wid_in(line.partition(" ")[2])
    return found is not None and wid in (None, found) and line.endswith("\n") and not line.endswith(f"{TORN}\n")
