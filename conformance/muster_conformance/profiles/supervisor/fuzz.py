"""Three targets: lives of scripted workers, conversations with the port's own agent, and runs of failed starts."""

from itertools import chain

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, just, sampled_from, tuples

from muster_conformance.fuzz.targets import Action, Check, Example, Setting, Target, perform, without_each
from muster_conformance.profiles.supervisor.conversation import Conversation
from muster_conformance.profiles.supervisor.model import Model

_age = sampled_from([0, 0, 0, 1])
_answer = tuples(just("answer"), _age, _age, sampled_from([None, "", "再想想"]))
_end = tuples(just("end"), _age, sampled_from(["completed", "failed", "cancelled"]))
_tick = tuples(just("tick"), sampled_from([1, 2, 3, 5, 7]))
_any: SearchStrategy[Action] = st.one_of(
    sampled_from([("run",), ("heartbeat",), ("fork",), ("run_too_long",)]),
    tuples(sampled_from(["event", "cancel"]), _age),
    tuples(just("ask"), _age, st.booleans()),
    _tick,
    _answer,
    _end,
)
_some = st.lists(_any, max_size=3)
# Most actions are refused or dropped in most states, so they are drawn in the shape of a life.
_start = st.lists(_tick | tuples(just("stranger"), sampled_from(["wrong", "{}0", "令牌"])), max_size=2)
_question = st.builds(lambda between, answer: [("ask", 0, True), *between, answer], _some, _answer)
_turn = st.builds(lambda parts, end: [("run",), *chain(*parts), end], st.lists(_some | _question, max_size=3), _end)
_stop = sampled_from([[], [("run",)], [("shutdown",), ("run",)], [("run",), ("shutdown",)]])
_last = st.lists(_any | just(("shutdown",)), max_size=3)
_death = sampled_from(
    [
        ("exit", 0),
        ("exit", 3),
        ("finish_and_exit",),
        ("tick", 8),
        ("stall",),
        ("garble",),
        ("cancel_twice",),
        ("stop_reading",),
    ]
)
_life = st.builds(
    lambda start, turns, stop, last, death: [*start, *chain(*turns), *stop, *last, death],
    *(_start, st.lists(_turn, min_size=1, max_size=4), _stop, _last, _death),
)

_words = sampled_from(["one", "再想想", "🎉"])
_whole_turn = st.one_of(
    tuples(just("say"), _words),
    sampled_from([("fail",), ("wait",), ("count", 1), ("count", 3), ("count", 4200)]),
    tuples(just("ask"), st.lists(_words, max_size=2), st.booleans()),
)
_conversation = st.builds(
    lambda turns, end: [*turns, (end,)],
    st.lists(_whole_turn, min_size=3, max_size=8),
    sampled_from(["shutdown", "kill"]),
)


def targets(setting: Setting) -> list[Target]:
    doomed = st.builds(_failed_starts, st.integers(0, 4), sampled_from(["a b", "; exit 9", "*"]))
    found = [Target("starts", doomed, "SUP-10", independent=True, batch=3, share=0.1, shrink_seconds=1)]
    if setting.has("test-agent"):
        conversations = st.builds(_converse, _words, just(setting.has("supervisor-defaults")), _conversation)
        found.append(Target("conversations", conversations, "SUP-11", batch=6, share=0.4, shrink_seconds=4))
    if setting.has("envelope") and setting.has("manual-timers"):
        found.insert(0, Target("lives", _life.map(_live), "SUP-1", batch=25, shrink_seconds=4))
    return found


def _live(actions: list[Action]) -> Example:
    model = Model()
    for action in actions:
        model.act(*action)
    return Example(model.checks, None, lambda: map(_live, without_each(actions)))


def _converse(trust: str, has_defaults: bool, actions: list[Action]) -> Example:
    conversation = Conversation(trust, has_defaults)
    perform(conversation, actions)
    return Example(
        conversation.checks, None, lambda: (_converse(trust, has_defaults, fewer) for fewer in without_each(actions))
    )


def _failed_starts(count: int, argument: str) -> Example:
    """The command exits with the number of its arguments, or with none, does not exist."""
    command = ["/bin/sh", "-c", "exit $#", "sh", *[argument] * count] if count else ["${dir}/missing"]
    start = {"do": "supervisor.start", "args": {"worker": "once", "command": command}, "refused": ["start-failed"]}
    status = {"do": "supervisor.status", "args": {"worker": "once"}, "expect": {"exit_code": count or None}}
    leaks = {"do": "supervisor.leaks", "steps": [start | {"args": {"worker": "${round}", "command": command}}]}
    checks = [Check({"do": "supervisor.stage"}), Check(start), Check(leaks, "SUP-27")]
    return Example([*checks, Check(status, "SUP-5", (), ["envelope"])])
