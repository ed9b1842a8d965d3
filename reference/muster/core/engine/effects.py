"""What the engine asks the outside world to do.

An effect that has a result names, as `then`, the event by which that result comes back, together with the time.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct

from muster.core.engine.sessions import Session
from muster.core.registry.revisions import Result, Revision
from muster.core.registry.row import Row
from muster.core.registry.table import Table


class Outcome(Struct, frozen=True):
    """How a turn ended: with its last answer, which may be empty, or with an error."""

    reply: str = ""
    error: str | None = None


class RunTurn(Struct, frozen=True):
    session: Session
    text: str
    then: Callable[[Outcome, int], None]


class CancelTurn(Struct, frozen=True):
    """Cancels the session's turn, if one is in progress. No other will begin."""

    session_id: str


class WriteReport(Struct, frozen=True):
    """Its result is the name of the report, or the error that kept it from being written."""

    row: Row
    brief: str
    outcome: Outcome
    then: Callable[[str | Exception, int], None]


class Change(Struct, frozen=True):
    """Its result is the new row or a refusal, and the table as it then stands."""

    revision: Revision
    then: Callable[[Result, Table, int], None]


class Save(Struct, frozen=True):
    """Makes the changes in one write."""

    changes: Sequence[Change]

    def then(self, results: Sequence[Result], table: Table, now: int) -> None:
        for change, result in zip(self.changes, results, strict=True):
            change.then(result, table, now)


class Deadline(Struct, frozen=True):
    """Takes the place of any earlier deadline."""

    at: int
    then: Callable[[int], None]


class Alert(Struct, frozen=True):
    """Tells a person."""

    text: str


Effect = RunTurn | CancelTurn | WriteReport | Save | Deadline | Alert
Emit = Callable[[Effect], None]
