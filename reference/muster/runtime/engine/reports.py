"""Leaves a worker's report in the results folder, and its receipt in a mailbox."""

import errno
from pathlib import Path

from muster.core.engine import receipts
from muster.core.engine.sessions import Sessions
from muster.core.registry.row import Row
from muster.runtime.engine.mailbox import Mailbox, Message
from muster.runtime.files import replace_file


def write_report(results: Path, row: Row, brief: str, reply: str, error: str | None) -> str:
    """Blocks until the whole file is in place, and returns its name. Raises `OSError` if it cannot be."""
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


class Reporter:
    def __init__(self, results: Path, sessions: Sessions, mailbox: Mailbox) -> None:
        self.results = results
        self._sessions = sessions
        self._mailbox = mailbox

    def write_report(self, row: Row, brief: str, reply: str, error: str | None) -> str:
        return write_report(self.results, row, brief, reply, error)

    def send_receipt(self, row: Row, reason: str = "", report: str = "", reply: str = "") -> None:
        """Tells the recipient that a terminal row names, if any. Raises `Refusal` if it cannot be reached."""
        if recipient := row.get("report_to"):
            path = f"{self.results.name}/{report}" if report else ""
            message = Message(receipts.receipt(row, reason, path, reply), row.wid, is_receipt=True)
            self._mailbox.send(self._sessions.recipient(recipient).id, message)
