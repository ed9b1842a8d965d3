"""What a profile's `fuzz` provides: a function `targets(setting) -> list[Target]`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from random import Random
from typing import Any, NamedTuple, TypeVar

from hypothesis.strategies import SearchStrategy

from muster_conformance.fuzz import model
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.drawing import explore
from muster_conformance.fuzz.model import Setting as Setting
from muster_conformance.steps import parse_step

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


def models_of(module: Any, setting: Setting) -> list[type[model.Model]]:
    """Wraps the targets of a profile that has no models yet. Their findings do not shrink."""

    def wrap(target: Target) -> type[model.Model]:
        drawn: list[Example] = []
        numbers = count()

        def run(self: model.Model, draw: Draw) -> None:
            given = draw.below(1 << 40) if isinstance(draw._source, Random) else 0
            if given:
                draw.made.numbers[-1] = (number := next(numbers)) + (1 << 40)
                while len(drawn) <= number:
                    explore(target.examples, lambda each: bool(drawn.append(each)), target.batch, str(given))  # type: ignore[func-returns-value]
            elif (number := draw.below(1 << 41) - (1 << 40)) < 0 or number >= len(drawn):
                return
            self.table = drawn[number].table
            self.checks += [model.Check(parse_step(check.step), *check[1:]) for check in drawn[number].checks]

        members = {"rule": target.rule, "share": target.share, "independent": target.independent, "run": run}
        return type(target.name, (model.Model,), members)

    return [wrap(target) for target in module.targets(setting)]
