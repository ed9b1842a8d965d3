"""What holds after an error in each profile that keeps a table."""

import os
from collections.abc import Iterator

from muster_conformance.scenes.variables import TABLE
from muster_conformance.steps.polling import eventually
from muster_conformance.sweeps.outcomes import Outcome
from muster_conformance.sweeps.points import LOCK, Fault
from muster_conformance.sweeps.subject import Broken, Subject

NEW_WID = "afterwards"


class TableSubject(Subject):
    def after_error(self, fault: Fault, control: Outcome, seen: Outcome) -> Iterator[Broken]:
        if seen.before.rows and seen.mode != control.mode:
            yield "LCK-18", f"the table's mode is {seen.mode or 0:o}, and with no trouble it is {control.mode or 0:o}"
        # A port may be at a write of its own timer's just now, so it is given time to finish.
        if not fault.at.is_on_lock and not eventually(self.scene, self._is_released):
            yield "LCK-12", "the lock is not released"
        may_stay = fault.at.call == "unlink" or fault.trouble == "outage" or not self.scene.observer.is_strict
        if not (may_stay or eventually(self.scene, lambda: not self._temporary_files())):
            yield "LCK-19", "a temporary file is left behind"

    def is_locked_by_case(self) -> bool:
        folder = self.scene.folder
        content = folder.read(LOCK)
        return content is not None and content == folder.remembered.get(str(folder.path(LOCK)))

    def _is_released(self) -> bool:
        return not os.path.lexists(self.scene.folder.path(LOCK)) or self.is_locked_by_case()

    def _temporary_files(self) -> list[str]:
        folder = self.scene.folder
        return [str(path) for path in folder.path(".").glob(f"{TABLE}.tmp-*") if str(path) not in folder.remembered]
