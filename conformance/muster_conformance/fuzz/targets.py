"""What a profile's `fuzz` provides: a function `targets(setting) -> list[Target]`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from hypothesis.strategies import SearchStrategy

from muster_conformance.adapters.protocol import Greeting

T = TypeVar("T")
# The name of a method of a model, then its arguments.
Action = tuple[Any, ...]


class Check(NamedTuple):
    """One step of a case, as a fixture would write it, and what it means if that step fails.

    `rule` is the requirement that the step tests; a step that only prepares has none. A step that judges several
    rules names the broken one in its `Mismatch`. `features` are the requirements on which the step's input leans,
    such as the one on line ends if the table has a CR. Those that survive shrinking are the likely cause.
    """

    step: dict[str, Any]
    rule: str | None = None
    features: Iterable[str] = ()
    needs: Iterable[str] = ()


class Example(NamedTuple):
    """`simpler` gives variants with something left out, to be tried when Hypothesis has shrunk all that it can."""

    checks: list[Check]
    table: str | None = None
    simpler: Callable[[], Iterable["Example"]] = tuple


class Target(NamedTuple):
    """`rule` is blamed when a step that has none fails. If the steps with a rule are `independent` of one another,
    a finding keeps just the one that failed. The targets take turns, `batch` examples at a time, each for its
    `share` of the time. Each of the two ways of shrinking gets `shrink_seconds`.
    """

    name: str
    examples: SearchStrategy[Example]
    rule: str
    independent: bool = False
    batch: int = 100
    share: float = 1
    shrink_seconds: float = 10


def perform(model: object, actions: Iterable[Action]) -> None:
    for name, *arguments in actions:
        getattr(model, name)(*arguments)


def without_each(items: Sequence[T]) -> Iterator[list[T]]:
    """The sequence less a half, then less a quarter, and so on down to less one item."""
    for size in sorted({max(1, len(items) >> halvings) for halvings in range(1, 12)}, reverse=True):
        for start in range(0, len(items), size):
            yield [*items[:start], *items[start + size :]]


class Setting(NamedTuple):
    """`corpus` holds lines of the user's own tables."""

    greeting: Greeting
    corpus: list[bytes]

    def has(self, name: str) -> bool:
        return self.greeting.declares(name)
