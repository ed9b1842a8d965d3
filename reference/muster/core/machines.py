"""Runs the state machines in spec/tables."""

from functools import cache
from types import SimpleNamespace

from muster.core import spec


class Machine:
    """The moves of one machine. It holds no current state, so one instance serves every row or worker."""

    def __init__(self, name: str) -> None:
        import transitions

        table = spec.table_data(name)
        moves = table["transitions"]
        self.states: list[str] = table["states"]
        self.initial: list[str] = table["initial"]
        self.events: list[str] = list(dict.fromkeys(move["event"] for move in moves))
        self._targets: dict[tuple[str, str], str] = {}

        # Firing every event once here makes each later question a look-up, and safe across threads.
        model = SimpleNamespace()
        runner = transitions.Machine(
            model,
            states=self.states,
            initial=self.initial[0],
            transitions=[[move["event"], move["from"], move["to"]] for move in moves],
            auto_transitions=False,
        )
        for state in self.states:
            for event in runner.get_triggers(state):
                runner.set_state(state)
                model.trigger(event)
                self._targets[state, event] = model.state

    def after(self, state: str, event: str) -> str | None:
        """The state that `event` leads to, or None if it is not legal in `state`."""
        return self._targets.get((state, event))

    def is_final(self, state: str) -> bool:
        return not any(self.after(state, event) for event in self.events)


@cache
def machine(name: str) -> Machine:
    return Machine(name)
