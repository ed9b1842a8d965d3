"""One writer's part in one run: the changes that it is to make, its next call, and all that it has seen."""

from collections import Counter, deque
from collections.abc import Hashable
from typing import Literal

import msgspec

from muster_conformance.explore.actions import Action
from muster_conformance.explore.history import COUNTER
from muster_conformance.explore.schedules import Name, Scenario, Turn
from muster_conformance.explore.waiting import Round, Trail
from muster_conformance.explore.writers import Writer


class Change(msgspec.Struct, frozen=True):
    op: Literal["lock.add", "lock.increment"]
    wid: str
    waits: bool


def changes_for(name: str, scenario: Scenario) -> list[Change]:
    if scenario.work == "counter":
        return [Change("lock.increment", COUNTER, scenario.waits)] * 2
    return [Change("lock.add", f"{name}1" if scenario.work == "rows" else "W1", scenario.waits)]


class Actor:
    """`state` is a hash of the contested calls that it has made, and of what each of them saw.

    `arrived` are the calls that wait at its gate; it has several if it runs threads or children side by side. They are
    let through in that order, and `next` is the first of them, once it has been described.
    """

    def __init__(self, name: Name, writer: Writer, changes: list[Change], polls: set[Round]) -> None:
        self.name = name
        self.writer = writer
        self.changes = deque(changes)
        self.current: Change | None = None
        self.arrived: deque[Action] = deque()
        self.next: Action | None = None
        self.state = 0
        self.contested_calls = 0
        self.made: Counter[str] = Counter()
        self._polls = polls
        self.trail: Trail[Action] = Trail(polls)
        self.locks: list[Action] = []
        self.has_left_traces = False
        self.has_just_left_one = False
        self.has_looked = False
        self.has_exited = False
        self.is_dead = False

    @property
    def is_at_work(self) -> bool:
        return self.current is not None and not self.is_dead

    def forget_polling(self) -> None:
        self.trail = Trail(self._polls)

    def state_after(self, action: Action, seen: Hashable) -> int:
        return hash((self.state, action.uses, action.verb, seen))

    def turn_so_far(self) -> Turn:
        """The turn that takes it to where it is now."""
        if self.next is None:
            return Turn(self.name)
        return Turn(self.name, self.next.label, self.made[self.next.label] + 1)

    def is_at(self, turn: Turn) -> bool:
        return self.next is not None and self.next.label == turn.until and self.made[self.next.label] + 1 == turn.nth
