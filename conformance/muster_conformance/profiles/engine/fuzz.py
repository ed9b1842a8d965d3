"""The targets: mail among sessions; crowds of like wids; a folder left by others; rival writers; workers' lives."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core.row import Status
from muster.core.wids import is_safe
from muster_conformance.fuzz.targets import Action, Example, Setting, Target, perform, without_each
from muster_conformance.profiles.engine import crowds, folders, lives, mail, rivals

# The wid, status, owner and session number of a row from an earlier run.
Earlier = tuple[str, Status, str, int]

_PIECES = [
    *["twelve", "账" * 120, "a" * 199, "😀", " ", "\n", "\r\n", "\t", "\u2028", "\x00", "/../", "$&", "答复: "],
    *[
        " retries=9 ",
        " proc=1 ",
        " report_to=host ",
        "\n- status: OK\n",
        "\n- status: ERR\n",
        "\n## ",
        "\nWORKER_W2_DONE ",
    ],
]
_NEAR_THE_CUT = ["a" * 199 + "😀😀", "账" * 200, "😀" * 201]
_REPORTS = ["Notes.\n", "", "# W\n- status: OK\n", "# W\n- status: ERR: no quota\n", "## Log\n- status: ERR\n"]
_ENDINGS = ["-x.md", "-y.md", ".md", "0-x.md", "-a-x.md", "-x.md.tmp"]
_TIMES = ["11:59:00", "11:59:01", "12:00:01", "11:50:00", "11:50:01"]
_JUMPS = [lives.GRACE_MS, lives.GRACE_MS, lives.GRACE_MS - 1000, 1000, -1000, 86_400_000]

_texts = st.lists(sampled_from(_PIECES), min_size=1, max_size=3).map("".join) | sampled_from(_NEAR_THE_CUT)
_which = st.integers(0, 5)
_flag = st.booleans()
_rarely = sampled_from([False] * 4 + [True])
_interruptions = sampled_from(["release_session", "stop_driver", "stop_worker"])
_mostly = sampled_from([True] * 4 + [False])


def targets(setting: Setting) -> list[Target]:
    found = [Target("mail", _mail(setting), "ENG-3", batch=20, shrink_seconds=2)]
    found.append(Target("crowds", _crowds(), "ENG-10", batch=20, share=0.5, shrink_seconds=2))
    if setting.has("pid") and setting.has("clock"):
        found.append(
            Target("folders", _folders(setting), "ENG-31", independent=True, batch=20, share=1.5, shrink_seconds=2)
        )
        found.append(Target("rivals", _rivals(setting), "ENG-39", batch=20, shrink_seconds=2))
        found.append(Target("rounds", _rounds(setting), "ENG-31", batch=20, share=1.5, shrink_seconds=3))
        found.append(Target("lives", _lives(setting), "ENG-19", batch=20, share=5, shrink_seconds=3))
    return found


def _action(name: str, *arguments: SearchStrategy[Any]) -> SearchStrategy[Action]:
    return st.tuples(st.just(name), *arguments)


def _weighted(*choices: tuple[int, SearchStrategy[Action]]) -> SearchStrategy[Action]:
    lots = [choice for weight, choice in choices for _ in range(weight)]
    return sampled_from(range(len(lots))).flatmap(lambda lot: lots[lot])


def _spawn() -> SearchStrategy[Action]:
    briefs = st.tuples(sampled_from(" \n"), _texts).map("".join)
    return _action("spawn", sampled_from(["W1", "W10", "W2", "W3", "job_7"]), briefs, st.none() | _texts, _mostly)


def _rounds(setting: Setting) -> SearchStrategy[Example]:
    """Lives with few kinds of action, so that mail, age and the coming of an agent often meet in one worker."""
    send, tick = _action("send", _which, _texts), _action("tick_after", sampled_from(_JUMPS))
    ending = _action("end_turn", _which, _texts, _flag, _rarely) | _action("interrupt", _which, _interruptions)
    stage = st.tuples(st.lists(send, max_size=2), st.tuples(_action("attach") | ending | _spawn(), tick))
    stages = st.lists(stage.map(_joined), min_size=2, max_size=4).map(_joined)
    at_last = st.just([("tick_after", _JUMPS[-1])])
    actions = st.tuples(st.tuples(_action("open", _flag, _flag), _spawn()), stages, at_last).map(_joined)
    return st.builds(partial(_live, setting, []), sampled_from([2, 1, 0]), actions)


def _joined(parts: Iterable[Iterable[Action]]) -> list[Action]:
    return [action for part in parts for action in part]


def _lives(setting: Setting) -> SearchStrategy[Example]:
    spawn = _spawn()
    deliver = _action("deliver", _which, sampled_from(_ENDINGS), sampled_from(_REPORTS))
    action = _weighted(
        (5, spawn),
        (6, _action("end_turn", _which, _texts, _flag, _rarely)),
        (4, _action("send", _which, _texts)),
        (5, _action("tick")),
        (4, _action("wait", sampled_from(_JUMPS))),
        (4, deliver),
        (2, _action("attach")),
        (1, _action("break_folder")),
        (1, _action("annotate")),
        (1, _action("miscall", sampled_from(["wid", "brief"]), sampled_from([None, "", " \n", 7, ["W1"]]))),
        (1, _action("miscall", sampled_from(["title", "reportTo"]), sampled_from([7, False]))),
        (4, _action("interrupt", _which, _interruptions)),
        (1, _action("disown")),
    )
    # Starting an adapter costs as much as several whole runs, so few have a restart.
    restart = sampled_from([0] * 7 + [1]).flatmap(
        lambda count: st.lists(_action("restart", _rarely, _flag, _mostly), min_size=count, max_size=count)
    )
    parts = st.tuples(
        st.lists(deliver, max_size=2),
        st.tuples(_action("open", _mostly | _flag, _flag), spawn),
        st.lists(action, min_size=6, max_size=14),
        restart,
        st.lists(action, min_size=2, max_size=6),
    )
    row = st.tuples(
        sampled_from(["X1", "X1-a", "X10", "W3"]),
        sampled_from([Status.RUNNING, Status.RUNNING, Status.DONE]),
        sampled_from(["dead", "dead", "other"]),
        sampled_from([0, 1, 9, 10]),
    )
    earlier = st.lists(row, max_size=3, unique_by=(lambda each: each[0], lambda each: each[3]))
    return st.builds(partial(_live, setting), earlier, sampled_from([2, 1, 0]), parts.map(_joined))


def _live(setting: Setting, earlier: list[Earlier], max_retries: int, actions: list[Action]) -> Example:
    workers = [
        lives.Worker(wid, f"session-{number}", lives.NOW, status, owner, is_addressable=owner == "dead")
        for wid, status, owner, number in earlier
    ]
    model = lives.Model(setting, workers, max_retries)
    perform(model, actions)
    model.release()

    def simpler() -> Iterator[Example]:
        for fewer in without_each(actions):
            if any(action[0] == "open" for action in fewer):
                yield _live(setting, earlier, max_retries, fewer)
        yield from (_live(setting, fewer_rows, max_retries, actions) for fewer_rows in without_each(earlier))

    return Example(model.checks, model.table or None, simpler)


def _folders(setting: Setting) -> SearchStrategy[Example]:
    wids = sampled_from(["W1", "W10", "W1-a", "W2", "W_1", "job-7", "job-70"])
    stamps = sampled_from([f"2026-03-01_{time}Z" for time in _TIMES] + ["yesterday"])
    statuses = sampled_from([Status.RUNNING] * 5 + [Status.DONE])
    kinds = [kind for kind in folders.OWNERS if kind != "unknown" or setting.has("liveness")]
    owners = sampled_from(["own", "dead"] * 3 + kinds)
    line = st.builds(folders.Line, wids, stamps, statuses, owners, sampled_from([*range(13), None, None]))
    unique = (lambda each: each.wid, lambda each: each.number)
    lines = sampled_from([0, 4, 5, 6]).flatmap(
        lambda least: st.lists(line, min_size=least, max_size=7, unique_by=unique)
    )
    names = st.tuples(wids, sampled_from(_ENDINGS)).map("".join)
    files = st.dictionaries(names, sampled_from(list(folders.CONTENTS)), min_size=5, max_size=16)
    listable = _mostly.flatmap(lambda can_be_listed: files if can_be_listed else st.none())
    switches, graces = sampled_from(["1"] * 4 + [None, "0", "true"]), sampled_from([lives.GRACE_MS, None])
    logs = _flag if setting.has("watchdog-logs") else st.just(False)
    return st.builds(folders.example, lines, listable, st.builds(folders.Settings, switches, graces, logs))


def _crowds() -> SearchStrategy[Example]:
    wids = st.tuples(
        sampled_from("WWWw"), sampled_from(["", "", "_", "-", ".", "/", " ", "账", "目"]), sampled_from("112")
    )
    calls = st.lists(st.builds(crowds.Call, wids.map("".join), _flag), min_size=2, max_size=6)
    # A refusal may end the case, so the wids that must be accepted come first.
    ordered = calls.map(partial(sorted, key=lambda call: not is_safe(call.wid)))
    return st.builds(crowds.example, sampled_from(["host", "ws/主机", "my chat"]), _mostly, ordered)


def _rivals(setting: Setting) -> SearchStrategy[Example]:
    busy = _flag if setting.has("lock-file") and setting.has("lock-timeout") else st.just(False)
    worker = st.builds(rivals.Worker, sampled_from(["W1", "W2", "W3"]), _flag, busy, sampled_from(rivals.EDITS))
    workers = st.lists(worker, min_size=1, max_size=3, unique_by=lambda each: each.wid)
    return st.builds(rivals.example, workers, _flag, busy, _flag)


def _mail(setting: Setting) -> SearchStrategy[Example]:
    titles, workspaces = ["Audit", "audit", "host"], ["/srv", "/srv/my books"]
    names = sampled_from([None, *titles]), sampled_from([None, *workspaces])
    action = _weighted(
        (3, _action("make", *names)),
        (1, _action("make_many", st.integers(2, 12), *names)),
        (2, _action("report", _which)),
        (6, _action("send", _which)),
        (3, _action("send", sampled_from(titles + workspaces))),
        (4, _action("recv", _which)),
        *((1, _action(name, _which)) for name in ("poll", "purge", "abort")),
    )
    caps = sampled_from([None, 1, 2] if setting.has("mailbox-cap") else [None])
    return st.builds(_deliver, caps, st.lists(action, min_size=10, max_size=30))


def _deliver(cap: int | None, actions: list[Action]) -> Example:
    model = mail.Model(cap)
    perform(model, actions)
    model.release()
    return Example(model.checks, None, lambda: (_deliver(cap, fewer) for fewer in without_each(actions)))
