"""Enumerates schedules, fewest pre-emptions first, and skips those that lead to a state already explored.

A run follows its schedule, and then lets each writer go as far as it can. On the way it notes each choice that it
passes, and every option that it did not take becomes a schedule of its own. An option costs one pre-emption if it stops
a writer that could have gone on; a switch away from one that has finished or waits is free. Nearly all races need only
one or two, as CHESS showed (Musuvathi and Qadeer, 2007).

A writer's state is all that it has seen, so two orders in which every writer has seen the same have the same future.
Each option has a key for the state that it leads to, and of those with one key only the cheapest is played.
"""

from collections import deque
from collections.abc import Iterable

import msgspec

from muster_conformance.explore.schedules import Schedule

_REMEMBERED_STATES = 2_000_000  # about 200 MB. Forgetting a state only costs time.


class Option(msgspec.Struct, frozen=True, gc=False):
    """`turns` lead on from the choice, and `key` stands for the state after their first step."""

    turns: Schedule
    preempts: bool
    key: int


class Choice(msgspec.Struct, frozen=True, gc=False):
    """A moment at which a run could have gone another way. `before` led to it, and `taken` is the key of its way."""

    before: Schedule
    taken: int
    others: list[Option]


class Branch(msgspec.Struct, frozen=True, gc=False):
    """A schedule to play. If the writers are deterministic, its last turn leads to the state `key`."""

    schedule: Schedule = ()
    preemptions: int = 0
    key: int | None = None


class Orders:
    def __init__(self, bound: int) -> None:
        self._bound = bound
        self._queues: list[deque[Branch]] = [deque() for _ in range(bound + 1)]
        self._queues[0].append(Branch())
        self._cheapest: dict[int | None, int] = {}

    def take(self) -> Branch | None:
        """The next schedule. Once one with n pre-emptions is given, all with fewer have been."""
        for queue in self._queues:
            while queue:
                branch = queue.popleft()
                if self._cheapest.get(branch.key, branch.preemptions) == branch.preemptions:
                    return branch
        return None

    def add(self, played: Branch, choices: Iterable[Choice]) -> None:
        """Queues the options that a run passed, up to where it joined a state that is known."""
        for choice in choices:
            for option in choice.others:
                preemptions = played.preemptions + option.preempts
                if preemptions <= self._bound and self._is_new(option.key, preemptions):
                    self._queues[preemptions].append(Branch(choice.before + option.turns, preemptions, option.key))
            if not self._is_new(choice.taken, played.preemptions):
                return

    def _is_new(self, key: int, preemptions: int) -> bool:
        if self._cheapest.get(key, preemptions + 1) <= preemptions:
            return False
        if len(self._cheapest) >= _REMEMBERED_STATES:
            self._cheapest.clear()
        self._cheapest[key] = preemptions
        return True
