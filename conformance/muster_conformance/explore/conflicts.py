"""Learns before which calls a pre-emption can matter.

Two calls of different writers can be swapped with no effect, unless both use one thing and one of them changes it. So
a writer is stopped only before a **contested** call: one that conflicts with a call which another writer has been seen
to make, in any run. That leaves out its work on files of its own, and the reading of a file that nobody writes to once
it has its name. When a run shows a new conflict, the search starts again with that knowledge.
"""

from collections import defaultdict
from typing import Literal, NamedTuple

from muster_conformance.explore.schedules import is_specified

Aspect = Literal["name", "content", "entries", "lock", "life"]

_ANYONE = "anyone"


class Use(NamedTuple):
    """A call looks at, or `changes`, one aspect of a file or of a writer."""

    aspect: Aspect
    subject: str
    changes: bool


class Conflicts:
    """`version` grows whenever a call that was taken for uncontested turns out not to be."""

    def __init__(self) -> None:
        self.version = 0
        self._users: defaultdict[Use, set[str]] = defaultdict(set)
        self._recorded: set[tuple[str, tuple[Use, ...]]] = set()
        self._answers: dict[tuple[str, tuple[Use, ...]], bool] = {}

    def record(self, writer: str, uses: tuple[Use, ...]) -> None:
        if (writer, uses) in self._recorded:
            return
        self._recorded.add((writer, uses))
        for use in uses:
            # What one writer does to the table or the lock, the others will. Assuming so saves starting again.
            self._users[use].add(_ANYONE if is_specified(use.subject) else writer)
        for question, was_contested in self._answers.items():
            if not was_contested and self._conflicts(*question):
                self._answers[question] = True
                self.version += 1

    def is_contested(self, writer: str, uses: tuple[Use, ...]) -> bool:
        answer = self._answers.get((writer, uses))
        if answer is None:
            answer = self._answers[writer, uses] = self._conflicts(writer, uses)
        return answer

    def is_contested_change(self, writer: str, uses: tuple[Use, ...]) -> bool:
        """A name that only a listing would show does not count."""
        return self.is_contested(writer, tuple([use for use in uses if use.changes and use.aspect != "entries"]))

    def _conflicts(self, writer: str, uses: tuple[Use, ...]) -> bool:
        return any(self._users[rival] - {writer} for use in uses for rival in _rivals(use))


def _rivals(use: Use) -> list[Use]:
    """The uses that conflict with this one."""
    look, change = use._replace(changes=False), use._replace(changes=True)
    if not use.changes:
        return [change]
    # Two names can be added to a folder in either order. Only a listing can tell.
    return [look] if use.aspect == "entries" else [look, change]
