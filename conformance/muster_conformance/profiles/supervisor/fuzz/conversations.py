"""Conversations with the port's own test agent. They work with any envelope."""

from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, just, sampled_from

from muster_conformance.fuzz.choices import action, joined
from muster_conformance.fuzz.drafts import Draft, runs
from muster_conformance.fuzz.targets import Example, Setting

_words = sampled_from(["one", "再想想", "🎉"])
_whole_turn = st.one_of(
    action("say", _words),
    sampled_from([("fail",), ("wait",), ("count", 1), ("count", 3), ("count", 4200)]),
    action("ask", st.lists(_words, max_size=2), st.booleans()),
)


def examples(setting: Setting) -> SearchStrategy[Example]:
    actions = st.tuples(st.lists(_whole_turn, min_size=3, max_size=8), sampled_from([[("shutdown",)], [("kill",)]]))
    return runs(_Model, _words, just(setting.has("supervisor-defaults")), actions=actions.map(joined))


class _Model(Draft):
    """An action is a whole turn, or the end."""

    def __init__(self, trust: str, has_defaults: bool) -> None:
        super().__init__(needs=["test-agent"])
        self._trust = trust
        self._has_defaults = has_defaults
        self._texts: list[str] = []
        self._ended: list[dict[str, Any]] = []
        self.do("supervisor.stage")
        self.do("supervisor.launch", "SUP-4", agent=True, trust=trust)

    def say(self, text: str) -> None:
        self._run(text)
        self._ends("SUP-11", "completed", text=" ".join(self._texts))

    def fail(self) -> None:
        self._run("fail")
        self._ends("SUP-12", "failed")

    def count(self, number: int) -> None:
        views = [f"{name}{len(self._texts)}" for name in "ab"]
        for view in views:
            self.do("supervisor.watch", args={"view": view})
        self._run(f"count {number}")
        self._ends("SUP-29", "completed")
        events = [{"data": n} for n in range(number)]
        for view in views:
            if number > 10 and self._has_defaults and view == views[1]:
                self.do("supervisor.read", "SUP-30", args={"view": view}, expect={"events": events[-256:]})
            elif number > 10:
                self.do("supervisor.holds", "SUP-29", view=view, at_most=4096)
            else:
                self.do("supervisor.read", "SUP-28", args={"view": view}, expect={"events": events})
            self.do("supervisor.unwatch", "SUP-28", args={"view": view})
        self.do("supervisor.until", "SUP-28", states=["IDLE", "STOPPING"], expect={"state": "IDLE"})

    def ask(self, feedbacks: list[str], is_approved: bool) -> None:
        self._run("ask")
        for plan, feedback in zip(["first plan", *feedbacks], [*feedbacks, None], strict=True):
            waiting = {"states": ["WAITING_APPROVAL"], "save": {"approval_id": "approval_id"}}
            self.do("supervisor.until", "SUP-14", expect={"plan": plan}, **waiting)
            if feedback is not None:
                self.do("supervisor.reject", "SUP-14", args={"feedback": feedback})
                self.do("supervisor.approve", "SUP-15", refused=["stale", "wrong-state"])
        if is_approved:
            self.do("supervisor.approve", "SUP-14")
            self._ends("SUP-11", "completed", text=self._trust)
        else:
            self._cancel()

    def wait(self) -> None:
        self._run("wait")
        self.do("supervisor.run", "SUP-2", args={"text": "too soon"}, refused=["wrong-state"])
        self.do("supervisor.cancel", "SUP-17", args={"request_id": "never-used"}, refused=["stale", "wrong-state"])
        self._cancel()

    def shutdown(self) -> None:
        self.do("supervisor.shutdown", "SUP-24")
        self.do("supervisor.status", "SUP-24", expect={"state": "STOPPED"})

    def kill(self) -> None:
        self._run("wait")
        self.do("kill")
        self.do("supervisor.process", "SUP-32", soon=True, expect={"status": {"$not": "alive"}})

    def _run(self, text: str) -> None:
        self._texts.append(text)
        self.do("supervisor.run", "SUP-1", args={"text": text}, save={"request_id": "request_id"})

    def _cancel(self) -> None:
        self.do("supervisor.cancel", "SUP-16")
        self._ends("SUP-16", "cancelled")

    def _ends(self, rule: str, outcome: str, **text: str) -> None:
        self._ended.append({"outcome": outcome, **text})
        self.do("supervisor.until", rule, states=["IDLE"], expect={"state": "IDLE", "ended": list(self._ended)})
