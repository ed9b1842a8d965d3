"""What workers have left behind: reports, lines in the inbox, and the markers of receipts."""

import os
import threading
import time
from collections.abc import Collection
from pathlib import Path

from muster.core.dispatcher.inbox import who_delivered
from muster.core.engine.deliverables import NOTHING, Deliverable
from muster.core.registry.table import Table
from muster.core.registry.wids import is_safe
from muster.runtime.files import PLAIN, size_of_regular
from muster.runtime.results import find_deliverables

INBOX = "coplanner/mailbox/coordinator/inbox.jsonl"


class Deliveries:
    def __init__(self, results: Path, inbox: Path) -> None:
        self._results, self._inbox = results, inbox
        self._one_listing = threading.Lock()
        self._listed_at = 0
        self._listing: str | None = None  # each name after a `/`, since one text is searched far quicker than a list

    def has_marker(self, wid: str, suffix: str) -> bool:
        return is_safe(wid) and os.path.lexists(f"{self._results}/{wid}{suffix}")

    def write_marker(self, wid: str, suffix: str) -> None:
        if is_safe(wid):
            if not os.path.isdir(self._results):
                self._results.mkdir(0o700, exist_ok=True)
            os.close(os.open(f"{self._results}/{wid}{suffix}", PLAIN | os.O_CREAT, 0o666))

    def left_by(self, wid: str) -> Deliverable:
        """What an earlier worker of this wid delivered."""
        if not self._may_have_report(wid):
            return self._with_inbox({wid: NOTHING})[wid]
        # A file that fits a longer wid is in the way too: that wid, if the table has it, clashes with this one.
        return self.find(Table(wid.encode()), [wid])[wid]

    def find(self, table: Table, wids: Collection[str]) -> dict[str, Deliverable]:
        """DSP-23, from one listing of the results and one reading of the inbox."""
        return self._with_inbox(find_deliverables(self._results, table, wids))

    def _may_have_report(self, wid: str) -> bool:
        """Spawns that ask together share one listing."""
        asked = time.monotonic_ns()
        with self._one_listing:
            if self._listed_at <= asked:
                self._listed_at = time.monotonic_ns()
                try:
                    self._listing = "/" + "/".join(os.listdir(self._results))
                except OSError:
                    self._listing = None
            return self._listing is None or f"/{wid}-" in self._listing or f"/{wid}." in self._listing

    def _with_inbox(self, found: dict[str, Deliverable]) -> dict[str, Deliverable]:
        if without := {wid for wid, deliverable in found.items() if deliverable.outcome == "none"}:
            try:
                with open(self._inbox, "rb", opener=lambda path, _: os.open(path, os.O_NONBLOCK)) as inbox:
                    size_of_regular(inbox.fileno(), INBOX)
                    found |= dict.fromkeys(without & who_delivered(inbox), Deliverable("ok"))
            except FileNotFoundError:
                pass
            except OSError as error:
                found |= dict.fromkeys(without, Deliverable("unknown", reason=str(error)))
        return found
