"""The changes that could not be saved yet (ENG-40). `muster.runtime.ledger` does the reading and the writing.

How it works. Every write begins with the unsaved changes, and goes on with the new ones. If the write fails, the same
changes are applied to the table as it was last seen, and those that it allows are kept: they count as made.

What it keeps true:

- Changes take effect in the order in which they were asked for, and each at most once.
- A change is checked against the table on the disk when it is saved, and the disk wins (ENG-39).
- An unsaved change is given up only when the table refuses it, and then a person is told. If its row is merely missing,
  it stays, since the table may only have been moved aside.
"""

from collections.abc import Callable, Sequence

from muster.core.refusal import Code, Refusal
from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.revisions import Result, Revision, revise
from muster.core.registry.row import Row
from muster.core.registry.table import Table

RETRY_MS = 1000


class Write:
    """The function that a store calls under its lock. It remembers the table that it made, and each result."""

    def __init__(self, unsaved: Sequence[Revision], new: Sequence[Revision], table: Table) -> None:
        self.unsaved = unsaved
        self.new = new
        self.table = table
        self.unsaved_results: list[Result] = []
        self.new_results: list[Result] = []

    @property
    def is_empty(self) -> bool:
        return not (self.unsaved or self.new)

    def __call__(self, table: Table) -> Table:
        self.table, results = revise(table, [*self.unsaved, *self.new])
        self.unsaved_results, self.new_results = results[: len(self.unsaved)], results[len(self.unsaved) :]
        return self.table


class UnsavedChanges:
    """`on_lost` gets the row, as it was judged, of each unsaved change that the table refuses.

    The engine passes `EngineMachine.release_worker`, which stops a worker whose wid another process has taken.
    """

    def __init__(self, warn: Callable[[str], None], on_lost: Callable[[Row], None]) -> None:
        self.revisions: list[Revision] = []
        self.trouble: str | None = None  # why there are any
        self.last_seen = Table()
        self._warn = warn
        self._on_lost = on_lost
        self._is_unreadable = False

    def write(self, new: Sequence[Revision]) -> Write:
        return Write(self.revisions, new, self.last_seen)

    def on_read(self, found: Table | Exception) -> Table:
        """Returns the table to go by. That is the last one seen, if the file cannot be read as a table."""
        if isinstance(found, Table) and foreign_format(found) is None:
            self._is_unreadable = False
            return found
        if not self._is_unreadable:
            cause = foreign_format(found) if isinstance(found, Table) else found
            self._warn(f"the table cannot be read, so the last one that was seen stands in for it: {cause}")
        self._is_unreadable = True
        return self.last_seen

    def on_saved(self, write: Write) -> None:
        self.last_seen = write.table
        self.revisions = self._still_unsaved(write, is_saved=True)
        self.trouble = f"the row of {self.revisions[0].judged.wid} is missing" if self.revisions else None

    def on_failed(self, write: Write, error: Exception) -> None:
        """Keeps the changes of a write that failed with `error`, and was applied in memory instead (ENG-40)."""
        allowed = [each for each, result in zip(write.new, write.new_results, strict=True) if isinstance(result, Row)]
        self.revisions = self._still_unsaved(write, is_saved=False) + allowed
        if self.revisions and not self.trouble:
            self._warn(f"the table cannot be written, and its changes wait in memory: {error}")
        self.trouble = str(error) if self.revisions else None

    def _still_unsaved(self, write: Write, is_saved: bool) -> list[Revision]:
        kept = []
        for revision, result in zip(write.unsaved, write.unsaved_results, strict=True):
            if isinstance(result, Refusal) and result.code is not Code.NOT_FOUND:
                self._warn(f"an unsaved change to {revision.judged.wid} was dropped: {result}")
                self._on_lost(revision.judged)
            elif isinstance(result, Refusal) or not is_saved:
                kept.append(revision)
        return kept
