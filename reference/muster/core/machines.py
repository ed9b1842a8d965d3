"""Runs the state machines in spec/tables, through the library `transitions`.

A machine holds no state of its own, so one serves every row or worker. The state is that of a **model**: any object
with an attribute `state`. A table's guards (`if`, `unless`) name attributes of the model, and its actions (`do`) name
the model's methods. `core/engine/attempts.py` is an example.
"""

from enum import StrEnum
from functools import cache, cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Protocol

import msgspec

from muster.core import spec

if TYPE_CHECKING:
    import transitions


class Model(Protocol):
    @property
    def state(self) -> str: ...


class Transition(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One line of a table. Of the lines for an event and a state, the first whose guards allow it is taken."""

    event: str
    sources: list[str] = msgspec.field(name="from")
    to: str
    conditions: list[str] = msgspec.field(name="if", default=[])
    unless: list[str] = []
    actions: list[str] = msgspec.field(name="do", default=[])
    requirement: str = ""


class Machine:
    def __init__(self, name: str, enum: type[StrEnum] | None) -> None:
        table = spec.table_data(name)
        self.states: list[str] = table["states"]
        self.initial: list[str] = table["initial"]
        self.transitions = msgspec.convert(table["transitions"], list[Transition])
        self.events = list(dict.fromkeys(transition.event for transition in self.transitions))
        self._enum = enum
        self._listed = {(state, transition.event) for transition in self.transitions for state in transition.sources}
        self._final = set(self.states) - {state for state, _ in self._listed}

    def fire(self, model: Model, event: str, *arguments: object) -> bool:
        """Moves the model to its next state, and then calls the actions with `arguments`.

        Returns False, and does nothing, if the table has no line for the event that the guards allow.
        """
        return self.lists(model.state, event) and self._runner.events[event].trigger(model, *arguments)

    def after(self, state: str, event: str) -> str | None:
        """Returns the state to which `event` leads, or None if it is not legal. The table must have no guards."""
        model = SimpleNamespace(state=state)
        return model.state if self.fire(model, event) else None

    def lists(self, state: str, event: str) -> bool:
        """Tells whether the table has a line for this event in this state, whatever its guards."""
        return (state, event) in self._listed

    def is_final(self, state: str) -> bool:
        return state in self._final

    @cached_property
    def _runner(self) -> "transitions.Machine":
        """Imports the library at the first move, so that a command which makes none starts sooner."""
        import logging

        import transitions

        # The library logs every move at the level INFO, which would flood the log of the program that hosts us.
        logging.getLogger("transitions.core").addFilter(lambda record: not record.getMessage().startswith("muster: "))
        runner = transitions.Machine(
            model=None, name="muster", states=self._enum or self.states, initial=None, auto_transitions=False
        )
        for each in self.transitions:
            runner.add_transition(
                each.event, [*each.sources], each.to, [*each.conditions], [*each.unless], after=[*each.actions]
            )
        return runner


@cache
def machine(name: str, enum: type[StrEnum] | None = None) -> Machine:
    """Loads `spec/tables/<name>.toml`. With an `enum` whose names are the states, a model's state is a member of it."""
    return Machine(name, enum)
