"""The log of every receipt that the servers on one folder have sent. Like the table, it is never cut."""

from collections.abc import Iterator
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
    lines, needle = [], f" WORKER_{wid or ''}".encode(errors="replace")
    for name in OLDER_RECEIPTS, RECEIPTS:
        with suppress(FileNotFoundError):
            lines += [line for line in _lines_with(needle, (base / name).read_bytes()) if _is_receipt(line, wid)]
    return lines


def _lines_with(needle: bytes, log: bytes) -> Iterator[str]:
    """Yields each whole line that has the needle. The others, which may be very many, are never decoded."""
    end = 0
    while (found := log.find(needle, end)) >= 0 and (end := log.find(b"\n", found)) >= 0:
        yield log[log.rfind(b"\n", 0, found) + 1 : end].removesuffix(b"\r").decode(errors="replace")


def _is_receipt(line: str, wid: str | None) -> bool:
    found = wid_in(line.partition(" ")[2])
    return found is not None and wid in (None, found) and not line.endswith(TORN)
