"""Draws the lives of scripted workers, for the model to act out."""

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, just, sampled_from

from muster_conformance.fuzz.choices import action, joined
from muster_conformance.fuzz.drafts import runs
from muster_conformance.fuzz.targets import Action, Example
from muster_conformance.profiles.supervisor.fuzz.model import Model

_age = sampled_from([0, 0, 0, 1])
_answer = action("answer", _age, _age, sampled_from([None, "", "再想想"]))
_end = action("end", _age, sampled_from(["completed", "failed", "cancelled"]))
_tick = action("tick", sampled_from([1, 2, 3, 5, 7]))
_any: SearchStrategy[Action] = st.one_of(
    sampled_from([("run",), ("heartbeat",), ("fork",), ("run_too_long",)]),
    st.tuples(sampled_from(["event", "cancel"]), _age),
    action("ask", _age, st.booleans()),
    _tick,
    _answer,
    _end,
)
_some = st.lists(_any, max_size=3)
# Most actions are refused or dropped in most states, so they are drawn in the shape of a life.
_start = st.lists(_tick | action("stranger", sampled_from(["wrong", "{}0", "令牌"])), max_size=2)
_question = st.builds(lambda between, answer: [("ask", 0, True), *between, answer], _some, _answer)
_turn = st.builds(lambda parts, end: [("run",), *joined(parts), end], st.lists(_some | _question, max_size=3), _end)
_stop = sampled_from([[], [("run",)], [("shutdown",), ("run",)], [("run",), ("shutdown",)]])
_last = st.lists(_any | just(("shutdown",)), max_size=3)
_mishaps = [("stall",), ("garble",), ("cancel_twice",), ("stop_reading",)]
_death = sampled_from([("exit", 0), ("exit", 3), ("finish_and_exit",), ("tick", 8), *_mishaps])


def examples() -> SearchStrategy[Example]:
    turns = st.lists(_turn, min_size=1, max_size=4).map(joined)
    lives = st.tuples(_start, turns, _stop, _last, st.tuples(_death)).map(joined)
    return runs(Model, actions=lives.map(lambda life: [("act", *each) for each in life]))
