"""The suite is the supervisor of the port's test agent, and mixes stale commands among the right ones."""

from typing import Any

from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import Model, variable
from muster_conformance.profiles.supervisor.steps import Adopt, Hear, Send, message_piece


class StaleCommands(Model):
    """A stale command that is obeyed shows in what the agent says to the right one that follows it."""

    rule = "SUP-34"
    needs = ("envelope", "test-agent")
    share = 0.2

    def run(self, draw: Draw) -> None:
        self._turns, self._approvals = ["never-used"], ["never-used"]
        self.do(Adopt(), "SUP-33")
        self.do(Hear(expect=[{"type": "ready"}]), "SUP-33")
        for each in draw.several(2, 6):
            self._turn(each)

    def _turn(self, draw: Draw) -> None:
        self._turns.append(turn := f"R{len(self._turns)}")
        self.do(Send(stream=[message_piece("run_turn", turn, text="ask")]))
        self._expect_plan("first plan")
        for each in draw.several(0, 2):
            feedback = f"plan {len(self._approvals)}"
            self._command(each, "reject", approval_id=self._approvals[-1], feedback=feedback)
            self._expect_plan(feedback)
        if draw.chance():
            self._command(draw, "approve", approval_id=self._approvals[-1])
            self.do(Hear(expect=[{"type": "turn_completed", "request_id": turn}]))
        else:
            self._command(draw, "cancel_turn")
            self.do(Hear(expect=[{"type": "turn_cancelled", "request_id": turn}]))

    def _expect_plan(self, plan: str) -> None:
        name = f"A{len(self._approvals)}"
        self._approvals.append(variable(name))
        asking = {"type": "approval_request", "request_id": self._turns[-1], "payload": {"plan": plan}}
        self.do(Hear(expect=[asking], save={name: "0.payload.approval_id"}))

    def _command(self, draw: Draw, name: str, **payload: str) -> None:
        stale = [self._stale_command(each) for each in draw.several(0, 3)]
        self.do(Send(stream=[*stale, message_piece(name, "C", target_request_id=self._turns[-1], **payload)]))

    def _stale_command(self, draw: Draw) -> dict[str, Any]:
        name, old_turn = draw.pick(["approve", "reject", "cancel_turn"]), draw.pick(self._turns[:-1])
        if name == "cancel_turn":
            return message_piece(name, "C", target_request_id=old_turn)
        # Just one of the two ids is wrong.
        turn, approval = draw.pick([(self._turns[-1], "never-used"), (old_turn, self._approvals[-1])])
        feedback = {"feedback": "stale"} if name == "reject" else {}
        return message_piece(name, "C", target_request_id=turn, approval_id=approval, **feedback)
