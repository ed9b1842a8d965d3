"""The states from which a search starts. The port itself is made to leave them, so its lock may have any format.

| Start | The folder has |
|---|---|
| `no-table`, `table` | nothing, or a table |
| `live-lock` | a table. The first writer then runs until it is about to change it, and is paused for an hour |
| `dead-holder` | what a writer left that was killed at that point |
| `empty-lock` | the same, with every file but the table emptied, as a power cut may leave it |
| `dead-guard` | what a second writer left, that was killed as it was about to remove the dead holder's lock |

Every file is dated an hour back, so that a port which breaks locks by their age does so.
"""

import stat
from collections.abc import Callable

from muster_conformance.errors import PortError, Skip
from muster_conformance.explore.actions import Action
from muster_conformance.explore.conflicts import Conflicts
from muster_conformance.explore.execution import Execution
from muster_conformance.explore.folder import Entry, Folder, Snapshot
from muster_conformance.explore.history import COUNTER, Answered, Called, History, wids_in
from muster_conformance.explore.schedules import TABLE, Role, Scenario, Start
from muster_conformance.explore.writers import Crew
from muster_conformance.scenes.folders import Folders
from muster_conformance.text import show_tail

_FIRST_ROW = f"{COUNTER}\t2026-03-01_12:00:00Z\tRUNNING\tcount=0\n"
_WITH_TABLE: Snapshot = {TABLE: Entry(stat.S_IFREG | 0o644, _FIRST_ROW.encode())}


class Starts:
    """Makes each starting state once, and a new folder with that state for each run."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._folders = Folders()
        self._root = self._folders.take()
        self._runs = 0
        self._snapshots: dict[tuple[Role, Start], Snapshot] = {}
        self._alone: dict[Role, History] = {}

    def execution(self, scenario: Scenario, conflicts: Conflicts, is_faithful: bool) -> Execution:
        folder = self._folder(self._snapshot(scenario.writers[0], scenario.start))
        return Execution(self._crew, scenario, folder, conflicts, is_faithful)

    def alone(self, role: Role) -> History:
        """The history of one change with no other writer. Raises `CaseEnded` unless that works, in the gate's sight."""
        if role not in self._alone:
            with self._alone_in(_WITH_TABLE, role) as run:
                run.begin()
                actor, is_in_sight = run.actors[0], run.folder.is_as_modelled()
                while actor.next and not run.is_blocked(actor):
                    run.step(actor)
                    is_in_sight &= len(actor.arrived) > 1 or run.folder.is_as_modelled()
                _confirm_added(run, is_in_sight)
            self._alone[role] = run.history
        return self._alone[role]

    def with_a_taken_wid(self, role: Role) -> History:
        """The history of one writer that is asked to add a wid which the table has."""
        taken = {TABLE: Entry(stat.S_IFREG | 0o644, _FIRST_ROW.replace(COUNTER, "A1", 1).encode())}
        return _played_out(self._alone_in(taken, role))

    def works_without_flock(self, role: Role) -> bool:
        return _played_out(self._alone_in(_WITH_TABLE, role, flock=False)).has_change

    def close(self) -> None:
        self._folders.close()

    def _snapshot(self, role: Role, start: Start) -> Snapshot:
        if (role, start) not in self._snapshots:
            self._snapshots[role, start] = self._make(role, start)
        return self._snapshots[role, start]

    def _make(self, role: Role, start: Start) -> Snapshot:
        if start in ("no-table", "table", "live-lock"):
            return {} if start == "no-table" else _WITH_TABLE
        if start == "dead-holder":
            return self._left_by_kill(role, _WITH_TABLE, lambda action: False)
        left = self._snapshot(role, "dead-holder")
        if start == "empty-lock":
            emptied = {name: Entry(entry.mode) for name, entry in left.items() if stat.S_ISREG(entry.mode)}
            return {**left, **emptied, **_WITH_TABLE}
        return self._left_by_kill(
            role, left, lambda action: action.verb in ("unlink", "rename") and action.names[0] in left
        )

    def _left_by_kill(self, role: Role, before: Snapshot, is_the_moment: Callable[[Action], bool]) -> Snapshot:
        """What a writer leaves that is killed at that moment, or else as it is about to change the table."""
        with self._alone_in(before, role) as run:
            run.begin()
            actor = run.actors[0]
            while actor.next and not actor.next.changes_table and not is_the_moment(actor.next) and run.can_move(actor):
                run.step(actor)
            run.kill(actor)
            return run.folder.snapshot()

    def _alone_in(self, start: Snapshot, role: Role, flock: bool = True) -> Execution:
        scenario = Scenario((role,), flock=flock)
        return Execution(self._crew, scenario, self._folder(start), Conflicts(), is_faithful=True)

    def _folder(self, start: Snapshot) -> Folder:
        self._runs += 1  # a port may remember a table for as long as its path stays the same
        return Folder(f"{self._root}/run-{self._runs}", start)


def _played_out(run: Execution) -> History:
    with run:
        run.begin()
        while run.can_move(run.actors[0]):
            run.step(run.actors[0])
    return run.history


def _confirm_added(run: Execution, is_in_sight: bool) -> None:
    writer, events = run.actors[0].writer, run.history.events
    stderr = show_tail(writer.adapter.take_stderr())
    details = {"its output": stderr} if stderr else {}
    answer = next((event for event in events if isinstance(event, Answered)), None)
    if answer is None or answer.outcome != "acknowledged":
        if writer.gate.wanted_io_uring and not any(isinstance(event, Called) and event.table for event in events):
            raise Skip(f"{writer.gate.why_blind()}. Without io_uring, it did not add a row", details)
        raise PortError(
            f"with no other writer at work, adding a row ended in {answer.detail if answer else 'a deadlock'}", details
        )
    table = run.folder.snapshot().get(TABLE, Entry(0)).content
    if table == run.history.table.content:
        raise PortError("it reported success, and never changed the table", details)
    if not is_in_sight or not any(isinstance(event, Called) and event.table for event in events):
        raise writer.gate.why_blind()
    if answer.wid not in wids_in(table):
        raise PortError(f"it reported success, and the table has no readable row for {answer.wid}", details)
