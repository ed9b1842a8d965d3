"""What is where in the folder that `workerBase` names."""

from contextlib import suppress
from pathlib import Path

from muster.runtime.dispatcher.deliveries import INBOX, Deliveries
from muster.runtime.dispatcher.sidecars import Sidecars
from muster.runtime.files import hide_from_git
from muster.runtime.logs import Log


class BaseFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.table = self.path / "registry.tsv"
        self.results = self.path / "results"
        self.workspaces = self.path / "workspaces"
        self.sidecars = Sidecars(self.workspaces)
        self.deliveries = Deliveries(self.results, self.path / INBOX)
        self.watcher_log, self.alerts_log = Log(self.path / "watcher.log"), Log(self.path / "alerts.log")

    def create(self) -> None:
        """Makes the folder if it is missing, and keeps what holds briefs and replies out of an agent's commits."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(PermissionError):  # the folder is shared, and that file is another user's
            hide_from_git(self.path, "/results/", "/workspaces/", "/watcher.log*", "/alerts.log*")
