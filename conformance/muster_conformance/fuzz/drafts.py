"""Cases that are written a step at a time, often by a model that knows what each action must lead to."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from muster_conformance.fuzz.targets import Action, Check, Example, perform, without_each
from muster_conformance.scenes.scene import CONSTANTS

NOW: int = CONSTANTS["now"]


class Draft:
    """A model is a draft whose public methods are actions. Each adds the steps that perform it, and that check it."""

    def __init__(self, needs: Sequence[str] = ()) -> None:
        self.checks: list[Check] = []
        self._needs = needs

    def do(self, name: str, rule: str | None = None, features: Sequence[str] = (), /, **fields: Any) -> None:
        self.checks.append(Check({"do": name, **fields}, rule, features, self._needs))


def run(new_model: Callable[[], Draft], actions: Sequence[Action]) -> Example:
    """What a new model makes of these actions. It shrinks by leaving some out."""
    perform(model := new_model(), actions)
    return Example(model.checks, None, lambda: (run(new_model, fewer) for fewer in without_each(actions)))


def runs(
    model: Callable[..., Draft], *settings: SearchStrategy[Any], actions: SearchStrategy[list[Action]]
) -> SearchStrategy[Example]:
    """Draws the arguments of a model, and then what it is to do."""
    return st.builds(lambda given, drawn: run(partial(model, *given), drawn), st.tuples(*settings), actions)
