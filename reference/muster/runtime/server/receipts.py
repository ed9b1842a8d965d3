"""The log of every receipt that the servers on one folder have sent."""

import re
from contextlib import suppress
from pathlib import Path

RECEIPTS = "receipts.log"


def read_receipts(base: Path, wid: str | None) -> list[str]:
    """Oldest first. With no wid, all of them."""
    wanted, lines = re.compile(rf"\S+ WORKER_{re.escape(wid) if wid else '[^ ]+'}_(?:DONE|FAILED) "), []
    for name in f"{RECEIPTS}.1", RECEIPTS:
        with suppress(FileNotFoundError), open(base / name, encoding="utf-8", errors="replace") as log:
            lines += [line.rstrip("\n") for line in log if wanted.match(line)]
    return lines
