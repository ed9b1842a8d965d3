"""The files of one running case. A name may hold variables, and is relative to the case's folder."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path

from muster.core.registry.table import Table
from muster_conformance.errors import SuiteError
from muster_conformance.scenes.observer import Observer
from muster_conformance.scenes.transcript import Transcript
from muster_conformance.scenes.variables import TABLE, Variables


class CaseFolder:
    def __init__(
        self, variables: Variables, transcript: Transcript, observer: Observer, is_port_at_work: Callable[[], bool]
    ) -> None:
        self.remembered: dict[str, bytes | None] = {}
        self._variables = variables
        self._transcript = transcript
        self._observer = observer
        self._is_port_at_work = is_port_at_work

    def path(self, name: str) -> Path:
        return Path(self._inside(name))

    def content(self, template: str) -> bytes:
        return str(self._variables.fill(template)).encode(errors="surrogateescape")

    def write(self, name: str, template: str) -> None:
        path = self._inside(name)
        self.remembered[path] = data = self.content(template)
        # A port that is at work may read the file just now, and must not find it empty or half written.
        draft = f"{self._variables['dir']}.draft" if self._is_port_at_work() else path
        with self._observer.editing():
            with open(draft, "wb", buffering=0) as file:
                file.write(data)
            if draft != path:
                with suppress(FileNotFoundError):
                    shutil.copymode(path, draft)
                os.replace(draft, os.path.realpath(path))
            if path == self._observer.file.lock:
                self._observer.file.note_suites_lock()
        self._transcript.note(f"write {path}", data)

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError), FileIO(self._inside(name)) as file:
            return file.readall()
        return None

    def table(self) -> Table:
        """The case's table as it is now. A missing one is empty."""
        return Table(self.read(TABLE) or b"")

    def _inside(self, name: str) -> str:
        """Fixtures are shared between projects, so none may reach out of its case's folder."""
        folder: str = self._variables["dir"]
        path = os.path.normpath(os.path.join(folder, self._variables.fill(name)))
        if not f"{path}/".startswith(f"{folder}/"):
            raise SuiteError(f"the path {name} leaves the case's folder")
        return path
