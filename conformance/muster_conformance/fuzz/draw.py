"""The choices from which an example is made, and the ways in which they can be made simpler.

Every choice is a number, and is recorded. Zero is always the plainest. So one shrinker serves every model: it leaves
out recorded choices or lowers them, and has the model write its example again from what remains.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Choices(NamedTuple):
    """Each item of a group has choices of its own, so that leaving it out does not disturb the others."""

    numbers: list[int]
    groups: list[list["Choices"]]

    @property
    def size(self) -> int:
        return sum(self.numbers) + sum(1 + item.size for group in self.groups for item in group)

    def simpler(self) -> Iterator["Choices"]:
        """Yields the choices with some items left out, and then with one number lowered, at any depth."""
        yield from self._with_fewer_items()
        yield from self._with_a_lower_number()

    def _with_fewer_items(self) -> Iterator["Choices"]:
        for at, group in enumerate(self.groups):
            for length in sorted({len(group) >> halvings for halvings in range(8)} - {0}, reverse=True):
                for start in range(0, len(group), length):
                    fewer = group[:start] + group[start + length :]
                    yield Choices(self.numbers, _replaced(self.groups, at, fewer))
        yield from self._in_each_item(Choices._with_fewer_items)

    def _with_a_lower_number(self) -> Iterator["Choices"]:
        for at, number in enumerate(self.numbers):
            for lower in sorted({0, 1, 2, 3, number // 2}):
                if lower < number:
                    yield Choices(_replaced(self.numbers, at, lower), self.groups)
        yield from self._in_each_item(Choices._with_a_lower_number)

    def _in_each_item(self, simplify: Callable[["Choices"], Iterator["Choices"]]) -> Iterator["Choices"]:
        for at, group in enumerate(self.groups):
            for index, item in enumerate(group):
                for simpler in simplify(item):
                    yield Choices(self.numbers, _replaced(self.groups, at, _replaced(group, index, simpler)))


def _replaced(items: list[T], at: int, item: T) -> list[T]:
    return [*items[:at], item, *items[at + 1 :]]


class Draw:
    """Makes choices, at random or as they were recorded, and keeps them in `made`."""

    def __init__(self, source: Random | Choices) -> None:
        self.made = Choices([], [])
        self._source = source

    def below(self, count: int, weights: Sequence[float] | None = None) -> int:
        """Chooses a number from 0 to `count - 1`. The weights bear only on a random choice."""
        if isinstance(self._source, Choices):
            at, recorded = len(self.made.numbers), self._source.numbers
            number = min(recorded[at], count - 1) if at < len(recorded) else 0
        elif weights:
            [number] = self._source.choices(range(count), weights)
        else:
            number = int(self._source.random() * count)
        self.made.numbers.append(number)
        return number

    def pick(self, options: Sequence[T]) -> T:
        """Chooses one of the options. Put the plainest first."""
        return options[self.below(len(options))]

    def weighted(self, weights: Mapping[T, float]) -> T:
        """Chooses one of the keys, and never one whose weight is 0. Put the plainest first."""
        options = [option for option, weight in weights.items() if weight]
        return options[self.below(len(options), [weights[option] for option in options])]

    def chance(self, probability: float = 0.5) -> bool:
        """Chooses True with that probability. False is the plainer, and is possible even at a probability of 1."""
        return self.below(2, [1 - probability, probability]) == 1

    def some(self, **options: Sequence[T]) -> dict[str, T]:
        """Chooses about a third of the names, each with one of its options."""
        parts = {name: self.part() for name in options}
        return {name: part.pick(options[name]) for name, part in parts.items() if options[name] and part.chance(0.35)}

    def several(self, least: int, most: int) -> list["Draw"]:
        """Gives a new draw for each of `least` to `most` items. Shrinking may leave fewer, or none."""
        sources: Sequence[Random | Choices]
        if isinstance(self._source, Choices):
            at, recorded = len(self.made.groups), self._source.groups
            sources = recorded[at][:most] if at < len(recorded) else []
        else:
            sources = [self._source] * self._source.randint(least, most)
        draws = [Draw(source) for source in sources]
        self.made.groups.append([draw.made for draw in draws])
        return draws

    def part(self) -> "Draw":
        """Gives a new draw for one thing whose choices depend on one another, so that it shrinks by itself."""
        return (self.several(1, 1) or [Draw(Choices([], []))])[0]

    def text(self, pieces: Sequence[str], least: int, most: int) -> str:
        return "".join([each.pick(pieces) for each in self.several(least, most)])
