"""Turns a conversation with the port's own test agent into steps. It works with any envelope."""

from typing import Any

from muster_conformance.fuzz.targets import Check


class Conversation:
    """Each public method is an action: a whole turn, or the end."""

    def __init__(self, trust: str, has_defaults: bool) -> None:
        self.checks: list[Check] = []
        self._trust = trust
        self._has_defaults = has_defaults
        self._texts: list[str] = []
        self._ended: list[dict[str, Any]] = []
        self._step(None, "stage")
        self._step("SUP-4", "launch", agent=True, trust=trust)

    def say(self, text: str) -> None:
        self._run(text)
        self._ends("SUP-11", "completed", text=" ".join(self._texts))

    def fail(self) -> None:
        self._run("fail")
        self._ends("SUP-12", "failed")

    def count(self, number: int) -> None:
        views = [f"{name}{len(self._texts)}" for name in "ab"]
        for view in views:
            self._step(None, "watch", args={"view": view})
        self._run(f"count {number}")
        self._ends("SUP-29", "completed")
        for view in views:
            if number > 10 and self._has_defaults and view == views[1]:
                newest = [{"data": n} for n in range(number)[-256:]]
                self._step("SUP-30", "read", args={"view": view}, expect={"events": newest})
            elif number > 10:
                self._step("SUP-29", "holds", view=view, at_most=4096)
            else:
                self._step(
                    "SUP-28", "read", args={"view": view}, expect={"events": [{"data": n} for n in range(number)]}
                )
            self._step("SUP-28", "unwatch", args={"view": view})
        self._step("SUP-28", "until", states=["IDLE", "STOPPING"], expect={"state": "IDLE"})

    def ask(self, feedbacks: list[str], is_approved: bool) -> None:
        self._run("ask")
        for plan, feedback in zip(["first plan", *feedbacks], [*feedbacks, None], strict=True):
            waiting = {"states": ["WAITING_APPROVAL"], "save": {"approval_id": "approval_id"}}
            self._step("SUP-14", "until", expect={"plan": plan}, **waiting)
            if feedback is not None:
                self._step("SUP-14", "reject", args={"feedback": feedback})
                self._step("SUP-15", "approve", refused=["stale", "wrong-state"])
        if is_approved:
            self._step("SUP-14", "approve")
            self._ends("SUP-11", "completed", text=self._trust)
        else:
            self._cancel()

    def wait(self) -> None:
        self._run("wait")
        self._step("SUP-2", "run", args={"text": "too soon"}, refused=["wrong-state"])
        self._step("SUP-17", "cancel", args={"request_id": "never-used"}, refused=["stale"])
        self._cancel()

    def shutdown(self) -> None:
        self._step("SUP-24", "shutdown")
        self._step("SUP-24", "status", expect={"state": "STOPPED"})

    def kill(self) -> None:
        self._run("wait")
        self.checks.append(Check({"do": "kill"}))
        self._step("SUP-32", "process", soon=True, expect={"status": {"$not": "alive"}})

    def _run(self, text: str) -> None:
        self._texts.append(text)
        self._step("SUP-1", "run", args={"text": text}, save={"request_id": "request_id"})

    def _cancel(self) -> None:
        self._step("SUP-16", "cancel")
        self._ends("SUP-16", "cancelled")

    def _ends(self, rule: str, outcome: str, **text: str) -> None:
        self._ended.append({"outcome": outcome, **text})
        self._step(rule, "until", states=["IDLE"], expect={"state": "IDLE", "ended": list(self._ended)})

    def _step(self, rule: str | None, name: str, **fields: Any) -> None:
        self.checks.append(Check({"do": f"supervisor.{name}", **fields}, rule, (), ["test-agent"]))
