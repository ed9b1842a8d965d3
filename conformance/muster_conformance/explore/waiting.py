"""Tells when a writer only polls, so that the search can turn to another and a run can end.

A writer polls if it has made the same round of calls twice, has seen the same both times, and is about to begin a
third. One round is not enough, since a careful writer reads a lock again before it breaks it. The writer waits for as
long as another round would still show it the same.
"""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

C = TypeVar("C")


class Trail(Generic[C]):
    """The calls that one writer has made, each with what it saw."""

    def __init__(self) -> None:
        self._seen: list[tuple[str, Hashable]] = []
        self._tries: dict[int, C] = {}
        self._places: dict[str, list[int]] = {}

    def add(self, label: str, seen: Hashable, try_: C | None) -> None:
        """`try_` is the call itself if it could be a try for a lock. Every round of polling has one."""
        self._places.setdefault(label, []).append(len(self._seen))
        if try_ is not None:
            self._tries[len(self._seen)] = try_
        self._seen.append((label, seen))

    def is_polling(self, next_label: str, still_sees: Callable[[C, Hashable], bool]) -> bool:
        end = len(self._seen)
        for start in reversed(self._places.get(next_label, ())):
            earlier = start - (end - start)
            if earlier < 0:
                break
            if self._seen[earlier:start] == self._seen[start:]:
                tries = [place for place in range(start, end) if place in self._tries]
                return bool(tries) and all(still_sees(self._tries[place], self._seen[place][1]) for place in tries)
        return False
