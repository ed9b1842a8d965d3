"""The folder that `workerBase` names: what is where in it, and the effects on its files."""

import os
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from muster.core.dispatcher import effects
from muster.core.dispatcher.deliverables import who_delivered
from muster.core.engine.deliverables import NOTHING, Deliverable
from muster.core.legacy import INBOX
from muster.core.registry.table import Table
from muster.core.registry.wids import is_safe
from muster.runtime.dispatcher.sidecars import Sidecars
from muster.runtime.files import PLAIN, exists, hide_from_git, resolve_links, size_of_regular
from muster.runtime.logs import Log
from muster.runtime.results import find_deliverables


class BaseFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.table = self.path / "registry.tsv"
        self.results = self.path / "results"
        self.workspaces = self.path / "workspaces"
        self.sidecars = Sidecars(self.workspaces)
        self.watcher_log, self.alerts_log = Log(self.path / "watcher.log"), Log(self.path / "alerts.log")
        self._one_listing = threading.Lock()
        self._listed_at = 0
        self._listing: list[str] = []

    def create(self) -> None:
        """Makes the folder if it is missing, and keeps what holds briefs and replies out of an agent's commits."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(PermissionError):  # the folder is shared, and that file is another user's
            hide_from_git(self.path, "/results/", "/workspaces/", "/watcher.log*", "/alerts.log*")

    def carry_out(self, effect: effects.Effect[Any]) -> Any:
        match effect:
            case effects.HasMarker(wid, suffix):
                return is_safe(wid) and exists(f"{self.results}/{wid}{suffix}")
            case effects.WriteMarker(wid, suffix):
                return self.write_marker(wid, suffix)
            case effects.MakeResultsFolder():
                return self.results.mkdir(0o700, exist_ok=True)
            case effects.FindReports(table, wids):
                return find_deliverables(self.results, table, wids)
            case effects.FindOldReport(wid):
                return self._find_old_report(wid)
            case effects.ReadInbox():
                with open(self.path / INBOX, "rb", opener=lambda path, _: os.open(path, os.O_NONBLOCK)) as inbox:
                    size_of_regular(inbox.fileno(), INBOX)
                    return who_delivered(inbox)
            case effects.HasSidecar(wid, name):
                return self.sidecars.has(wid, name)
            case effects.ReadSidecars(wid):
                return self.sidecars.read(wid)
            case effects.ReadShortNames(wids):
                return self.sidecars.short_names(wids)
            case effects.WriteSidecars(wid, texts, remove_others):
                return self.sidecars.write(wid, texts, remove_others)
            case effects.RemoveSidecars(wid):
                return self.sidecars.remove(wid)
            case effects.ReadBrief(path, roots):
                return self.sidecars.read_brief(path, roots)
            case effects.ResolveLinks(paths):
                return [resolve_links(path) for path in paths]
            case effects.RemoveFolder(path):
                return shutil.rmtree(path) if exists(path) else None
        raise TypeError(f"{effect} is no effect on a file")

    def write_marker(self, wid: str, suffix: str) -> None:
        if is_safe(wid):
            if not os.path.isdir(self.results):
                self.results.mkdir(0o700, exist_ok=True)
            os.close(os.open(f"{self.results}/{wid}{suffix}", PLAIN | os.O_CREAT, 0o666))

    def _find_old_report(self, wid: str) -> Deliverable:
        beginnings = f"{wid}-", f"{wid}."
        with suppress(OSError):  # the full search says what went wrong
            if not any(name.startswith(beginnings) for name in self._list_results()):
                return NOTHING
        # A file that fits a longer wid is in the way too: that wid, if the table has it, clashes with this one.
        return find_deliverables(self.results, Table(wid.encode()), [wid])[wid]

    def _list_results(self) -> list[str]:
        """Gives a listing that began after the call. Spawns that ask together share one."""
        asked = time.monotonic_ns()
        with self._one_listing:
            if self._listed_at <= asked:
                began = time.monotonic_ns()
                self._listing, self._listed_at = os.listdir(self.results), began
            return self._listing
