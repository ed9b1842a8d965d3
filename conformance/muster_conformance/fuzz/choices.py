"""Ways to draw that several targets share."""

from collections.abc import Iterable
from random import Random
from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster_conformance.fuzz.targets import Action

which = st.integers(0, 5)  # a model picks by it among what it has
flag = st.booleans()
rarely = sampled_from([False] * 4 + [True])
mostly = sampled_from([True] * 4 + [False])


def action(name: str, *arguments: SearchStrategy[Any]) -> SearchStrategy[Action]:
    return st.tuples(st.just(name), *arguments)


def weighted(*choices: tuple[int, SearchStrategy[Action]]) -> SearchStrategy[Action]:
    lots = [choice for weight, choice in choices for _ in range(weight)]
    return sampled_from(range(len(lots))).flatmap(lambda lot: lots[lot])


def joined(parts: Iterable[Iterable[Action]]) -> list[Action]:
    return [each for part in parts for each in part]


def some(dice: Random, **choices: list[Any]) -> dict[str, Any]:
    """About a third of the names, each with one of its values."""
    return {name: dice.choice(values) for name, values in choices.items() if values and dice.random() < 0.35}
