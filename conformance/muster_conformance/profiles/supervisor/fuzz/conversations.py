"""Conversations with the port's own test agent. They work with any envelope."""

from typing import Any

from muster.core.supervisor.views import DEFAULT_SIZE
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import Action, Model, variable
from muster_conformance.profiles.supervisor import messages as m
from muster_conformance.profiles.supervisor import steps
from muster_conformance.steps.processes import Kill

_WORDS = ["one", "再想想", "🎉"]
_TURN, _APPROVAL = variable("request_id"), variable("approval_id")
_ENDED = {"status": {"$not": "alive"}}
_EITHER_CODE = ["stale", "wrong-state"]


class Conversations(Model):
    """Each action is a whole turn. After the last, the worker is shut down, or its supervisor is killed."""

    rule = "SUP-11"
    needs = ("test-agent",)
    share = 0.4

    def run(self, draw: Draw) -> None:
        self._trust = draw.pick(_WORDS)
        self._texts: list[str] = []
        self._ended: list[dict[str, Any]] = []
        self.do(steps.OpenSupervisor())
        self.do(steps.Launch(agent=True, trust=self._trust), "SUP-4")
        self.act(draw, 3, 8)
        if self.has("envelope") and draw.chance(0.2):  # no helper of the port's can end an agent that the suite starts
            self.do(steps.Adopt(worker="W2"), "SUP-33", needs=["envelope"])
            self.do(steps.Cue(worker="W2", act="close"))
            self.do(steps.CheckProcess(worker="W2", soon=True, expect=_ENDED), "SUP-32")
        if draw.chance(0.3):
            self._begin_turn("wait")
            self.do(Kill())
            self.do(steps.CheckProcess(soon=True, expect=_ENDED), "SUP-32")
        else:
            self.ask(m.Shutdown(), "SUP-24")
            self.ask(m.Status(), "SUP-24", expect={"state": "STOPPED"})

    def actions(self) -> dict[Action, float]:
        return {self.say: 4, self.fail: 1.5, self.wait: 1, self.count: 1.5, self.seek_approval: 4, self.flood: 0.5}

    def say(self, draw: Draw) -> None:
        self._begin_turn(draw.pick(_WORDS))
        self._expect_end("SUP-11", "completed", text=" ".join(self._texts))

    def fail(self, draw: Draw) -> None:
        self._begin_turn("fail")
        self._expect_end("SUP-12", "failed")

    def wait(self, draw: Draw) -> None:
        self._begin_turn("wait")
        self.ask(m.Run(text="too soon"), "SUP-2", refused=["wrong-state"])
        self.ask(m.Cancel(request_id="never-used"), "SUP-17", refused=_EITHER_CODE)
        self._cancel()

    def count(self, draw: Draw) -> None:
        number = draw.pick([1, 3])
        for view in self._count_in_two_views(number):
            self.ask(m.Read(view=view), "SUP-28", expect={"events": [{"data": n} for n in range(number)]})
            self.ask(m.Unwatch(view=view), "SUP-28")
        self.do(steps.Until(states=["IDLE", "STOPPING"], expect={"state": "IDLE"}), "SUP-28")

    def flood(self, draw: Draw) -> None:
        """Sends more events than any view may keep."""
        first, second = self._count_in_two_views(4200)
        self.do(steps.CheckView(view=first, at_most=4096), "SUP-29")
        if self.has("supervisor-defaults"):
            newest = [{"data": n} for n in range(4200 - DEFAULT_SIZE, 4200)]
            self.ask(m.Read(view=second), "SUP-30", expect={"events": newest})

    def seek_approval(self, draw: Draw) -> None:
        self._begin_turn("ask")
        self._expect_plan("first plan")
        for each in draw.several(0, 2):
            feedback = each.pick(_WORDS)
            self.ask(m.Reject(request_id=_TURN, approval_id=_APPROVAL, feedback=feedback), "SUP-14")
            self.ask(m.Approve(request_id=_TURN, approval_id=_APPROVAL), "SUP-15", refused=_EITHER_CODE)
            self._expect_plan(feedback)
        if draw.chance():
            self._cancel()
        else:
            self.ask(m.Approve(request_id=_TURN, approval_id=_APPROVAL), "SUP-14")
            self._expect_end("SUP-41", "completed", text=self._trust)

    def _count_in_two_views(self, number: int) -> list[str]:
        views = [f"{name}{len(self._texts)}" for name in "ab"]
        for view in views:
            self.ask(m.Watch(view=view))
        self._begin_turn(f"count {number}")
        self._expect_end("SUP-29", "completed")
        return views

    def _begin_turn(self, text: str) -> None:
        self._texts.append(text)
        self.ask(m.Run(text=text), "SUP-1", save={"request_id": "request_id"})

    def _cancel(self) -> None:
        self.ask(m.Cancel(request_id=_TURN), "SUP-16")
        self._expect_end("SUP-16", "cancelled")

    def _expect_plan(self, plan: str) -> None:
        save = {"approval_id": "approval_id"}
        self.do(steps.Until(states=["WAITING_APPROVAL"], expect={"plan": plan}, save=save), "SUP-14")

    def _expect_end(self, rule: str, outcome: str, **text: str) -> None:
        self._ended.append({"outcome": outcome, **text})
        self.do(steps.Until(states=["IDLE"], expect={"state": "IDLE", "ended": list(self._ended)}), rule)
