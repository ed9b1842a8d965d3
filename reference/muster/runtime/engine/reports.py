"""Leaves a worker's report in the results folder, and its receipt in a mailbox."""

import errno
from pathlib import Path

from muster.core.engine import receipts
from muster.core.engine.sessions import Sessions
from muster.core.registry.row import Row
from muster.runtime.engine.mailbox import Mailbox
from muster.runtime.files import replace_file


def write_report(results: Path, row: Row, brief: str, reply: str, error: str | None) -> str:
    """Blocks until the whole file is in place, and returns its name (ENG-23). Raises `OSError` if it cannot be."""
    report = receipts.report(row, brief, reply, error).encode()

    def write(title: str) -> str:
        name = receipts.report_name(row, title)
        replace_file(results / name, report, mode=0o600)  # ENG-53
        return name

    results.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        return write(row.get("title") or "")
    except (OSError, UnicodeError) as refused:
        if isinstance(refused, OSError) and refused.errno not in (errno.EILSEQ, errno.EINVAL, errno.ENAMETOOLONG):
            raise
        return write("")  # this file system does not take the title's characters, and waiting would not help


class Reporter(receipts.Receipts):
    def __init__(self, results: Path, sessions: Sessions, mailbox: Mailbox) -> None:
        super().__init__(results.name, sessions, mailbox)
        self.results = results

    def write_report(self, row: Row, brief: str, reply: str, error: str | None) -> str:
        return write_report(self.results, row, brief, reply, error)
