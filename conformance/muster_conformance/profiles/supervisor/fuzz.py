"""One target: the lives of workers, in which commands, messages, ticks and deaths come in any order."""

from itertools import chain
from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, just, sampled_from, tuples

from muster_conformance.fuzz.targets import Example, Setting, Target, without_each
from muster_conformance.profiles.supervisor.model import Model

# The name of a method of `Model`, then its arguments.
Action = tuple[Any, ...]

_age = sampled_from([0, 0, 0, 1])
_answer = tuples(just("answer"), _age, _age, sampled_from([None, "", "再想想"]))
_end = tuples(just("end"), _age, sampled_from(["completed", "failed", "cancelled"]))
_any: SearchStrategy[Action] = st.one_of(
    sampled_from([("run",), ("heartbeat",), ("fork",)]),
    tuples(sampled_from(["event", "cancel"]), _age),
    tuples(just("ask"), _age, st.booleans()),
    tuples(just("tick"), sampled_from([1, 2, 3, 5, 7])),
    _answer,
    _end,
)
_some = st.lists(_any, max_size=3)
# Most actions are refused or dropped in most states, so they are drawn in the shape of a turn.
_question = st.builds(lambda between, answer: [("ask", 0, True), *between, answer], _some, _answer)
_turn = st.builds(lambda parts, end: [("run",), *chain(*parts), end], st.lists(_some | _question, max_size=3), _end)
_death = sampled_from([("exit", 0), ("exit", 3), ("tick", 8), ("garble", "{", "invalid-json")])
_ending = st.builds(
    lambda stop, last, death: [*stop, *last, death],
    sampled_from([[], [("run",), ("shutdown",)]]),
    st.lists(_any | just(("shutdown",)), max_size=3),
    _death,
)
_life = st.builds(lambda turns, ending: [*chain(*turns), *ending], st.lists(_turn, min_size=1, max_size=4), _ending)


def targets(setting: Setting) -> list[Target]:
    if not (setting.has("envelope") and setting.has("manual-timers")):
        return []
    return [Target("lives", _life.map(_run), "SUP-1", batch=30, shrink_seconds=4)]


def _run(actions: list[Action]) -> Example:
    model = Model()
    for action in actions:
        model.act(*action)
    return Example(model.checks, None, lambda: map(_run, without_each(actions)))
