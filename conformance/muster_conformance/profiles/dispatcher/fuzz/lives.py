"""Draws workers' lives, for the model to act out."""

from functools import partial
from random import Random

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from muster_conformance.fuzz.choices import some
from muster_conformance.fuzz.drafts import run
from muster_conformance.fuzz.targets import Action, Example, Setting
from muster_conformance.profiles.dispatcher.fuzz.model import Model
from muster_conformance.profiles.dispatcher.steps.audit import INBOX, SPAWN_CALLS

_WIDS = "W1", "W10", "W2", "W3", "W4", "job_7", "Xa", "Xb"
_AGES = 600_000, 600_000, 600_000, 599_000, 120_000, 119_000, -1000
_STATES = "idle", "absent", "absent", "blank", "running"
_PIECES = ["count", "账" * 90, "😀", " ", "\n", "\r\n", "\t", "\u2028", "/../", "$&", " proc=1 ", " autodel=1 ", "·"]
_FILES = [
    *[("results/{}-x.md", "Done.\n")] * 3,
    ("results/{}-y.md", "- status: ERR: no quota\n"),
    ("results/{}.md", ""),
    ("results/{}-x.md.tmp", "Done.\n"),
    *[("results/{}.receipt-ok", "")] * 2,
    ("workspaces/{}/.retries", "1\n"),
    ("workspaces/{}/.retries", "0"),
    ("workspaces/{}/.workspace", "/srv\n"),
    (INBOX, '{{"from": "{}"}}\n'),
    (INBOX, '{{"from":"{0}","text":"WORKER_{0}_FAILED"}}\n'),
    (INBOX, '{{"fwd":{{"from":"{}"}}}}\n'),
]
_QUIRKS = "", "", "untitled", "untitled", "workspaces/{}/.retries", "results/{}.auto-receipt"
_TROUBLES = {
    "round": ["sessions", *SPAWN_CALLS, "prompt", "archive", "cancel"],
    "spawn": list(SPAWN_CALLS),
    "delete": ["cancel", "locate", "archive", "detach", "dropCache"],
}


def examples(setting: Setting) -> SearchStrategy[Example]:
    """Plain dice, since Hypothesis favours small runs, in which nothing happens. Leaving out actions shrinks them."""
    return st.randoms(use_true_random=True).map(partial(_draw, setting))


def _draw(setting: Setting, dice: Random) -> Example:
    pick = dice.choice

    def text() -> str:
        return "".join(dice.choices(_PIECES, k=dice.randrange(4)))

    def trouble(kind: str, kills: bool = False) -> str:
        if kills:
            return f"kill {pick(_TROUBLES[kind])}"
        others = ["lock"] * setting.has("lock-file")
        if kind == "round":
            others += ["inbox"] * 2 + ["empty"] * 4 * setting.has("dispatcher-ledger")
        return pick(["", pick(_TROUBLES[kind] + others)])

    def spawn(kills: bool = False) -> Action:
        more = some(dice, workspace=["/srv/my books"], reportTo=["", "cli-main"], model=["m"], agentPreset=["code"])
        more |= some(dice, autoDelete=[True, False], deleteAfterReport=[True])
        return "spawn", pick(_WIDS), text(), text(), more, trouble("spawn", kills)

    def inherit() -> Action:
        owner = pick(["own", "own", "own", "${other}", "${other}", "${other}", "9000003", "9000004", None])
        status, age = pick(["RUNNING"] * 4 + ["PROVISIONING"] * 2 + ["DONE"]), pick(_AGES)
        tokens = some(dice, sess=[None], retries=["1", "2"], autodel=["1"], source=["session-7"], model=["m"])
        if status == "DONE" and setting.has("dispatcher-takeover"):
            tokens["notify"] = "pending"
        return "inherit", pick(_WIDS), owner, status, age, pick(_STATES), tokens, pick(_QUIRKS)

    def change() -> Action:
        which = dice.randrange(60)
        choices: list[Action] = [
            *[("finish", which, pick(_FILES), pick(["idle", "absent"]))] * 4,
            *[("set_session", which, pick(_STATES))] * 2,
            *[("leave_file", which, pick(_FILES))] * 3,
            *[("wait", pick([600_000, 599_000, 120_000, 1000]))] * 2,
            *[inherit(), spawn()] * 2,
            *[("add_child", which, pick([True, False]))] * 2,
            ("set_recipient", pick(["idle", "absent"])),
            ("delete", which, trouble("delete")),
            ("list_workers",),
            ("spawn_over", pick(["-x.md", ".md", ".receipt-ok", ".auto-receipt"])),
            (pick(["spawn_too_slowly", "spawn_during_a_round"]),),
        ]
        return pick(choices)

    actions: list[Action] = [*(inherit() for _ in range(4)), spawn()]
    for _ in range(3):
        actions += [*(change() for _ in range(4)), ("patrol", trouble("round"))]
    if dice.random() < 0.2:  # starting an adapter costs as much as several whole runs
        crashes: list[Action] = [
            spawn(kills=True),
            ("patrol", trouble("round", kills=True)),
            ("delete", 0, trouble("delete", kills=True)),
        ]
        actions.insert(dice.randrange(5, len(actions)), pick(crashes))
    watch = some(dice, maxRetries=[0, 1], graceMs=[0], recover=[True] * setting.has("dispatcher-takeover"))
    return run(partial(Model, setting, watch), [*actions, ("patrol", "")])
