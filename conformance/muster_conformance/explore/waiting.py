"""Tells when a writer only polls, so that the search can turn to another and a run can end.

A writer polls if it makes one round of calls again and again, and sees the same each time. Two or three rounds prove
nothing, since a careful writer looks at a lock several times before it breaks it, and that is just where races are. So
a round has to be repeated many times once. From then on it is known, and a writer that has made it and is about to
begin it again waits, for as long as another round would still show it the same.
"""

from collections.abc import Hashable
from typing import Generic, TypeVar

ROUNDS_OF_PROOF = 8
_LONGEST_ROUND = 300  # a shell reads a lock one byte at a time

C = TypeVar("C")
Round = tuple[tuple[str, Hashable], ...]


class Trail(Generic[C]):
    """The calls that one writer has made. `known` are the rounds by which its port polls, and grows."""

    def __init__(self, known: set[Round]) -> None:
        self._known = known
        self._gists: list[tuple[str, Hashable]] = []
        self._seen: list[Hashable] = []
        self._tries: dict[int, C] = {}
        self._places: dict[str, list[int]] = {}

    def add(self, label: str, seen: Hashable, gist: Hashable, try_: C | None) -> None:
        """`gist` is the part of what was `seen` that is alike in all runs, such as that the lock was another's.

        `try_` is the call itself if it could be a try for a lock. Every round of polling has one.
        """
        self._places.setdefault(label, []).append(len(self._seen))
        if try_ is not None:
            self._tries[len(self._seen)] = try_
        self._gists.append((label, gist))
        self._seen.append(seen)

    def tries_to_repeat(self, next_label: str, is_hasty: bool = False) -> list[tuple[C, Hashable]]:
        """If the next call begins another round of polling: the tries of the last, and what they saw.

        A caller that `is_hasty` takes two rounds for proof, and nothing is learnt from that.
        """
        end = len(self._seen)
        for start in reversed(self._places.get(next_label, ())):
            round_ = tuple(self._gists[start:])
            is_proved = self._is_repeated(start, ROUNDS_OF_PROOF)
            if round_ in self._known or is_proved or (is_hasty and self._is_repeated(start, 2)):
                tries = [(self._tries[place], self._seen[place]) for place in range(start, end) if place in self._tries]
                if tries and is_proved:
                    self._known.add(round_)
                return tries
            if end - start > _LONGEST_ROUND:
                break
        return []

    def _is_repeated(self, start: int, times: int) -> bool:
        first = len(self._seen) - times * (len(self._seen) - start)
        return first >= 0 and all(calls[first:] == calls[start:] * times for calls in (self._gists, self._seen))
