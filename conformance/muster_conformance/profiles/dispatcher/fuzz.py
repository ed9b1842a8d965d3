"""Two targets: workers' lives, through rounds, clock jumps, host failures, deletions and kills; and HTTP requests."""

import re
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster_conformance.fuzz.targets import Check, Example, Setting, Target, without_each
from muster_conformance.profiles.dispatcher.audit import FORGERY, INBOX, SPAWN_CALLS
from muster_conformance.profiles.dispatcher.messages import BOSS
from muster_conformance.profiles.dispatcher.requests import requests
from muster_conformance.scene import CONSTANTS
from muster_conformance.templates import literal

Action = Callable[["Run"], None]

_PIECES = ["count", "账" * 90, "😀", " ", "\n", "\r\n", "\t", "\u2028", "/../", "$&", " proc=1 ", " autodel=1 ", "·"]
_FILES = [
    *[("results/{}-x.md", "Done.\n")] * 3,
    ("results/{}-y.md", "- status: ERR: no quota\n"),
    ("results/{}.md", ""),
    ("results/{}-x.md.tmp", "Done.\n"),
    *[("results/{}.receipt-ok", "")] * 2,
    ("workspaces/{}/.retries", "1\n"),
    ("workspaces/{}/.retries", "0"),
    (INBOX, '{{"from": "{}"}}\n'),
    (INBOX, '{{"from":"{0}","text":"WORKER_{0}_FAILED"}}\n'),
    (INBOX, '{{"fwd":{{"from":"{}"}}}}\n'),
]
_TROUBLES = {
    "round": ["sessions", *SPAWN_CALLS, "prompt", "archive", "cancel"],
    "spawn": list(SPAWN_CALLS),
    "delete": ["cancel", "locate", "archive", "detach", "dropCache"],
}


class Run:
    """Writes the steps of one run. It knows only which wids are taken; `dispatcher.audit` judges the rest."""

    def __init__(self, setting: Setting, watch: dict[str, Any]) -> None:
        self.checks: list[Check] = []
        self._has, self._watch, self._now = setting.has, watch, int(str(CONSTANTS["now"]))
        self._wids: list[str] = []
        self._pid = 9_100_000
        self._open()

    def _open(self) -> None:
        self._pid += 1
        settings = {"watch": self._watch | {"autoReceiptRetryMs": 0}, "registryLock": {"timeoutMs": 0}}
        self._do("dispatcher.open", args={"pid": self._pid, "now": self._now, "settings": settings})

    def _do(self, name: str, rule: str | None = None, **fields: Any) -> None:
        self.checks.append(Check({"do": name, **fields}, rule))

    def _wid(self, which: int) -> str:
        return self._wids[which % len(self._wids)] if self._wids else "Nobody"

    # The world

    def wait(self, milliseconds: int) -> None:
        self._now += milliseconds
        self._do("dispatcher.advance", args={"ms": milliseconds})

    def inherit(self, wid: str, owner: str | None, status: str, age: int, session: str, tokens: dict[str, Any]) -> None:
        """A row as another dispatcher, or an earlier moment of this one, left it."""
        if wid not in self._wids:
            self._wids.append(wid)
            age += int(str(CONSTANTS["now"])) - self._now
            tokens = {"proc": str(self._pid) if owner == "own" else owner, **tokens}
            self._do("dispatcher.worker", wid=wid, status=status, age=age, session=session, tokens=tokens)

    def set_session(self, which: int, state: str) -> None:
        self._do("dispatcher.session", of=self._wid(which), state=state)

    def set_recipient(self, state: str) -> None:
        self._do("dispatcher.session", id=BOSS, state=state)

    def add_child(self, which: int, is_titled: bool) -> None:
        fields = {
            "parentSessionId": BOSS,
            "updatedAt": self._now,
            "title": f"{self._wid(which)}·job" * is_titled or None,
        }
        self._do("dispatcher.session", id=f"session-child{len(self.checks)}", fields=fields)

    def leave_file(self, which: int, file: tuple[str, str]) -> None:
        name, text = (part.format(self._wid(which)) for part in file)
        self._do("write", files={name: text})

    def finish(self, which: int, file: tuple[str, str], state: str) -> None:
        self.leave_file(which, file)
        self.set_session(which, state)

    # The port. `trouble` is a call that fails, `lock`, or `kill` and the call at which to do so.

    def spawn(self, wid: str, brief: str, title: str, more: dict[str, Any], trouble: str) -> None:
        is_taken, brief = wid in self._wids, f"Go {brief}."
        is_archived = more.get("autoDelete", "deleteAfterReport" in more)
        arguments = {
            "wid": wid,
            "brief": literal(brief),
            "title": literal(f"{wid}·" * (len(title) % 2) + f"a{title}z"),
            **more,
        }
        expect: dict[str, Any] = {"ok": True, "title": literal(f"{wid}·a{title}z"), "autoDelete": is_archived}
        rule = "DSP-16"
        if trouble == "lock":
            rule, expect = "DSP-10", {"ok": False}
        elif is_taken:
            rule, expect = "DSP-7", {"ok": False, "step": "validate"}
        elif trouble:
            rule, expect = "DSP-13", {"ok": False, "step": f"sessions.{trouble}"}
        self._operate(
            "spawn", "dispatcher.spawn_worker", rule, trouble, wid, args={"arguments": arguments}, expect=expect
        )
        if is_taken or trouble == "lock":
            return
        self._wids.append(wid)
        status = "PROVISIONING" if trouble.startswith("kill") else "FAILED" if trouble else "RUNNING"
        self._do("registry.table", "DSP-13" if trouble else "DSP-12", rows={wid: {"status": status}})
        if not trouble:
            recipient = more.get("reportTo", BOSS) or None
            tokens = {"source": BOSS, "report_to": recipient, "autodel": "1" if is_archived else None}
            self._do("registry.table", "DSP-10", rows={wid: {"tokens": tokens}})
            self._do("file", "DSP-19", path=f"workspaces/{wid}/.brief", expect=literal(brief))
        if not trouble and recipient:
            report = {"$regex": f".*/results/{re.escape(wid)}-[^/\n\t]{{1,249}}\\.md.*"}
            self._do("dispatcher.prompts", "DSP-17", to=None, expect={"$contains": [report]})

    def spawn_over(self, leftover: str) -> None:
        """The worker of that wid was deleted long ago, with its row."""
        wid = f"Old{len(self.checks)}"
        self._do("write", files={f"results/{wid}{leftover}": "Done.\n"})
        arguments = {"wid": wid, "brief": "Go."}
        self._do("dispatcher.spawn_worker", "DSP-8", args={"arguments": arguments}, expect={"ok": False})

    def patrol(self, trouble: str) -> None:
        self._operate("round", "dispatcher.patrol", "DSP-21", trouble)

    def delete(self, which: int, trouble: str) -> None:
        wid = self._wid(which)
        self._operate("delete", "dispatcher.delete_worker", "DSP-42", trouble, wid, args={"arguments": {"wid": wid}})

    def list_workers(self) -> None:
        if self._has("dispatcher-ledger"):  # else nobody can tell from the table which workers were deleted
            self._do("dispatcher.audit")
            self._do("dispatcher.audit", "DSP-39", after="list", pid=self._pid)

    def _operate(self, kind: str, request: str, rule: str, trouble: str, wid: str = "", **fields: Any) -> None:
        known = {"wid": wid, "now": self._now, "pid": self._pid, "watch": self._watch}
        self._do("dispatcher.audit")
        if trouble.startswith("kill "):
            self._do("script", op=f"dispatcher.{trouble[5:]}", then="kill", effect=True)
            self._do(request, args=fields.get("args", {}), begin="doomed")
            self._do("settle")
            self._do("start")
            self._open()
            trouble = "crash"
        elif trouble == "lock":
            self._do("lock.hold")
            self._do(request, rule, **fields)
            self._do("lock.release")
        else:
            if trouble:
                self._do("script", op=f"dispatcher.{trouble}", error=f"no{FORGERY}", times=None)
            self._do(request, rule, **fields)
        self._do("dispatcher.audit", rule, after=kind, trouble=trouble, **known)


def targets(setting: Setting) -> list[Target]:
    found = []
    if all(map(setting.has, ("pid", "clock", "liveness"))):
        found.append(Target("lives", _runs(setting), "DSP-24", batch=10, share=8, shrink_seconds=3))
    if setting.has("dispatcher-http"):
        found.append(Target("requests", requests(), "DSP-46", independent=True, batch=10, shrink_seconds=2))
    return found


def _runs(setting: Setting) -> SearchStrategy[Example]:
    def act(name: str, *arguments: SearchStrategy[Any]) -> SearchStrategy[Action]:
        return st.builds(methodcaller, st.just(name), *arguments)

    def trouble(kind: str) -> SearchStrategy[str]:
        calls = _TROUBLES[kind]
        return sampled_from([""] * 2 * len(calls) + calls + ["lock"] * setting.has("lock-file"))

    def kill(kind: str) -> SearchStrategy[str]:
        return sampled_from([f"kill {call}" for call in _TROUBLES[kind]])

    which, wid, file = st.integers(0, 5), sampled_from(["W1", "W10", "W2", "W3", "job_7", "X"]), sampled_from(_FILES)
    text = st.lists(sampled_from(_PIECES), max_size=3).map("".join)
    ended, state = sampled_from(["idle", "absent"]), sampled_from(["idle", "absent", "blank", "running"])
    more = _some(
        workspace=["/srv/my books"],
        reportTo=["", "cli-main"],
        autoDelete=[True, False],
        deleteAfterReport=[True],
        model=["m"],
    )
    spawn = partial(act, "spawn", wid, text, text, more)
    inherit = act(
        "inherit",
        wid,
        sampled_from(["own", "own", "${other}", "${other}", "9000003", "9000004", None]),
        sampled_from(["RUNNING", "RUNNING", "PROVISIONING", "DONE"]),
        sampled_from([600_000, 600_000, 599_000, 120_000, 119_000, -1000]),
        state,
        _some(sess=[None], retries=["1", "2"], autodel=["1"], source=["session-7"]),
    )
    change = st.one_of(
        act("finish", which, file, ended),
        act("set_session", which, state),
        act("wait", sampled_from([600_000, 599_000, 120_000, 1000])),
        inherit,
        spawn(trouble("spawn")),
        act("leave_file", which, file),
        act("add_child", which, st.booleans()),
        act("set_recipient", ended),
        act("list_workers"),
        act("spawn_over", sampled_from(["-x.md", ".md", ".receipt-ok", ".auto-receipt"])),
        act("delete", which, trouble("delete")),
    )
    spell = st.tuples(st.lists(change, max_size=3), act("patrol", trouble("round"))).map(lambda s: [*s[0], s[1]])
    crash = act("patrol", kill("round")) | spawn(kill("spawn")) | act("delete", which, kill("delete"))
    # Starting an adapter costs as much as several whole runs, so few have a crash.
    crashes = st.builds(lambda action, roll: [action] * (roll == 5), crash, which)
    opening = st.tuples(inherit, inherit, spawn(trouble("spawn"))).map(list)
    parts = st.tuples(opening, spell, spell, crashes, spell, st.just([methodcaller("patrol", "")] * 2))
    recover = {"recover": [True]} if setting.has("dispatcher-takeover") else {}
    watch = _some(maxRetries=[0, 1], graceMs=[0], **recover)
    return st.builds(partial(_example, setting), watch, parts.map(lambda lists: [a for part in lists for a in part]))


def _some(**choices: list[Any]) -> SearchStrategy[dict[str, Any]]:
    return st.fixed_dictionaries({}, optional={name: sampled_from(values) for name, values in choices.items()})


def _example(setting: Setting, watch: dict[str, Any], actions: list[Action]) -> Example:
    run = Run(setting, watch)
    for action in actions:
        action(run)
    return Example(run.checks, None, lambda: (_example(setting, watch, fewer) for fewer in without_each(actions)))
