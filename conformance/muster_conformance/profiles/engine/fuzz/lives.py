"""Draws workers' lives, for the model to act out."""

from collections.abc import Iterator
from functools import partial

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core.registry.row import Status
from muster_conformance.fuzz.choices import action, flag, joined, mostly, rarely, weighted, which
from muster_conformance.fuzz.drafts import NOW
from muster_conformance.fuzz.targets import Action, Example, Setting, perform, without_each
from muster_conformance.profiles.engine.fuzz.model import ENDINGS, GRACE_MS, Model, Worker

# The wid, status, owner and session number of a row from an earlier run.
Earlier = tuple[str, Status, str, int]

_PIECES = [
    *["twelve", "账" * 120, "a" * 199, "😀", " ", "\n", "\r\n", "\t", "\u2028", "\x00", "/../", "$&", "答复: "],
    *[" retries=9 ", " proc=1 ", " report_to=host "],
    *["\n- status: OK\n", "\n- status: ERR\n", "\n## ", "\nWORKER_W2_DONE "],
]
_NEAR_THE_CUT = ["a" * 199 + "😀😀", "账" * 200, "😀" * 201]
_REPORTS = ["Notes.\n", "", "# W\n- status: OK\n", "# W\n- status: ERR: no quota\n", "## Log\n- status: ERR\n"]
_JUMPS = [GRACE_MS, GRACE_MS, GRACE_MS - 1000, 1000, -1000, 86_400_000]

_texts = st.lists(sampled_from(_PIECES), min_size=1, max_size=3).map("".join) | sampled_from(_NEAR_THE_CUT)
_interruptions = sampled_from(["release_session", "stop_driver", "stop_worker"])
_briefs = st.tuples(sampled_from(" \n"), _texts).map("".join)
_spawn = action("spawn", sampled_from(["W1", "W10", "W2", "W3", "job_7"]), _briefs, st.none() | _texts, mostly)


def rounds(setting: Setting) -> SearchStrategy[Example]:
    """Lives with few kinds of action, so that mail, age and the coming of an agent often meet in one worker."""
    send, tick = action("send", which, _texts), action("tick_after", sampled_from(_JUMPS))
    ending = action("end_turn", which, _texts, flag, rarely) | action("interrupt", which, _interruptions)
    stage = st.tuples(st.lists(send, max_size=2), st.tuples(action("attach") | ending | _spawn, tick))
    stages = st.lists(stage.map(joined), min_size=2, max_size=4).map(joined)
    at_last = st.just([("tick_after", _JUMPS[-1])])
    actions = st.tuples(st.tuples(action("open", flag, flag), _spawn), stages, at_last).map(joined)
    return st.builds(partial(_example, setting, []), sampled_from([2, 1, 0]), actions)


def examples(setting: Setting) -> SearchStrategy[Example]:
    deliver = action("deliver", which, sampled_from(ENDINGS), sampled_from(_REPORTS))
    any_action = weighted(
        (5, _spawn),
        (6, action("end_turn", which, _texts, flag, rarely)),
        (4, action("send", which, _texts)),
        (5, action("tick")),
        (4, action("wait", sampled_from(_JUMPS))),
        (4, deliver),
        (2, action("attach")),
        (1, action("break_folder")),
        (1, action("annotate")),
        (1, action("miscall", sampled_from(["wid", "brief"]), sampled_from([None, "", " \n", 7, ["W1"]]))),
        (1, action("miscall", sampled_from(["title", "reportTo"]), sampled_from([7, False]))),
        (4, action("interrupt", which, _interruptions)),
        (1, action("disown")),
    )
    # Starting an adapter costs as much as several whole runs, so few have a restart.
    restart = sampled_from([0] * 7 + [1]).flatmap(
        lambda count: st.lists(action("restart", rarely, flag, mostly), min_size=count, max_size=count)
    )
    parts = st.tuples(
        st.lists(deliver, max_size=2),
        st.tuples(action("open", mostly | flag, flag), _spawn),
        st.lists(any_action, min_size=6, max_size=14),
        restart,
        st.lists(any_action, min_size=2, max_size=6),
    )
    row = st.tuples(
        sampled_from(["X1", "X1-a", "X10", "W3"]),
        sampled_from([Status.RUNNING, Status.RUNNING, Status.DONE]),
        sampled_from(["dead", "dead", "other"]),
        sampled_from([0, 1, 9, 10]),
    )
    earlier = st.lists(row, max_size=3, unique_by=(lambda each: each[0], lambda each: each[3]))
    return st.builds(partial(_example, setting), earlier, sampled_from([2, 1, 0]), parts.map(joined))


def _example(setting: Setting, earlier: list[Earlier], max_retries: int, actions: list[Action]) -> Example:
    workers = [
        Worker(wid, f"session-{number}", NOW, status, owner, is_addressable=owner == "dead")
        for wid, status, owner, number in earlier
    ]
    model = Model(setting, workers, max_retries)
    perform(model, actions)
    model.release()

    def simpler() -> Iterator[Example]:
        for fewer in without_each(actions):
            if any(name == "open" for name, *_ in fewer):
                yield _example(setting, earlier, max_retries, fewer)
        yield from (_example(setting, fewer_rows, max_retries, actions) for fewer_rows in without_each(earlier))

    return Example(model.checks, model.table or None, simpler)
