"""Lives of scripted workers. The core's handle gets every command, byte and tick that the port gets.

The model holds no rule of its own. It expects the port to refuse what the handle refuses, to write what it writes,
to signal when it signals, and to be in its state.
"""

import sys
from collections.abc import Callable
from typing import Any, Unpack

import msgspec

from muster.core.connection import Connection
from muster.core.frames.envelope import Message, RunTurn, type_name
from muster.core.refusal import Code
from muster.core.supervisor import effects
from muster.core.supervisor.handle import Handle, State, Timing
from muster.core.supervisor.turns import Turn
from muster.core.supervisor.views import DEFAULT_SIZE, EventQueue
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import Action, Handling, Model, refusal_of, variable
from muster_conformance.profiles.frames.pieces import Piece
from muster_conformance.profiles.supervisor import messages as m
from muster_conformance.profiles.supervisor import steps
from muster_conformance.profiles.supervisor.steps import CheckProcess, Cue, Hear, message_piece
from muster_conformance.steps.requests import Await, Settle

# Time moves in multiples of _TICK_MS, so it never stops where the chapter leaves a choice.
_TICK_MS = 2000
_TIMES = {"start_ms": 13_000, "heartbeat_ms": 100, "lost_ms": 15_000, "stage_ms": 4500}
_RULE_OF_REASON = {Code.START_TIMEOUT: "SUP-10", Code.CANCEL_TIMEOUT: "SUP-19", Code.SILENT: "SUP-20"}
_ENDINGS = {"turn_completed": {"reply": "done"}, "turn_failed": {"error": "broken"}, "turn_cancelled": {}}


class Lives(Model):
    rule = "SUP-1"
    needs = ("envelope", "manual-timers")

    def run(self, draw: Draw) -> None:
        self._workers = self._now = 0
        self.do(steps.OpenSupervisor(manual=True, times=dict(_TIMES)))
        for _ in range(2 if draw.chance(0.1) else 1):  # a worker's process is most of an example's cost
            self._live(draw.part())

    def _live(self, draw: Draw) -> None:
        self._launch()
        self._is_strict = draw.chance(0.3)  # the others go on past a SHOULD that is broken
        if draw.chance(0.08):
            self.never_get_ready(draw)
        self.act(draw, 8, 28)
        if self._handle.state == State.STARTING:
            self.get_ready(draw)
        if not self._handle.is_final:
            deaths = [self.exit, self.finish_and_exit, self.fall_silent, self.stall, self.garble, self.cancel_twice]
            draw.pick([*deaths, self.stop_reading, self.surprise])(draw)

    def actions(self) -> dict[Action, float]:
        """Favours what the state allows, since most actions are refused or dropped in most states."""
        handle = self._handle
        is_starting, is_waiting = handle.state == State.STARTING, handle.state == State.WAITING_APPROVAL
        once_ready: dict[Action, float] = {
            self.run_turn: 1 if handle.turn else 10,
            self.end_turn: 2.5 if handle.turn else 0.5,
            self.seek_approval: 4 if handle.state == State.RUNNING else 0.3,
            self.answer: 6 if is_waiting else 0.5,
            self.cancel: 1,
            self.event: 1.5,
            self.heartbeat: 0.5,
            self.shut_down: 1 if handle.state == State.STOPPING else 0.25,
            self.fork: 0 if self._tool_rule else 0.3,
            self.run_too_long: 0.1,
        }
        return {
            self.get_ready: 4 if is_starting else 0,
            self.stranger: 2 if is_starting else 0,
            self.tick: 0 if handle.is_final else 0.9,
            **{action: 0 if is_starting or handle.is_final else weight for action, weight in once_ready.items()},
        }

    # The start

    def _launch(self) -> None:
        self._workers += 1
        self._name = name = f"W{self._workers}"
        self._token = variable(f"{name}.token")
        self._handle = Handle(name, self._token, Timing(**_TIMES), self._note, self._now)
        self._view = EventQueue(DEFAULT_SIZE)
        self._handle.watch(self._view)
        self._worker = Connection(name, "worker")
        self._unheard: list[Message] = []
        self._signals: list[str] = []
        self._turns: list[Turn] = []
        self._approvals = 0
        self._tool_rule = ""  # the requirement that ends the worker's tool, once it has one
        self.do(steps.Launch(worker=name, to="STARTING", trust=name), "SUP-4")
        self.do(Cue(worker=name, act="ignore_term"))
        self.ask(m.Watch(worker=name, view=name))
        self._examine("SUP-26", own_group=True)
        self._examine("SUP-41", record={"trust": name})
        self._examine("SUP-6", token_in_arguments=False, token_in_environment=False, token_in_log=False)
        self._examine("SUP-9", private_socket=True)

    def get_ready(self, draw: Draw) -> None:
        self._connect()
        self.do(Await(request=self._name, waiting=True), "SUP-4")
        self._write(message_piece("ready", None, token=self._token))
        self.do(Await(request=self._name), "SUP-4")

    def never_get_ready(self, draw: Draw) -> None:
        if draw.chance():
            self._connect()
        self._advance(8)

    def stranger(self, draw: Draw) -> None:
        self._connect()
        self._write(message_piece("ready", None, token=draw.pick(["wrong", f"{self._token}0", "令牌"])))
        self.do(Hear(worker=self._name, closed=True), "SUP-7")
        self._look("SUP-8")

    # The controller's commands

    def run_turn(self, draw: Draw) -> None:
        name = f"{self._name}.R{len(self._turns) + 1}"
        is_new = {"request_id": {"$not": {"$any": [turn.request_id for turn in self._turns]}}}

        def decide() -> None:
            self._turns.append(self._handle.run(variable(name), "go"))

        self._command(m.Run(worker=self._name, text="go"), "SUP-12", decide, save={name: "request_id"}, expect=is_new)
        self._look("SUP-1")

    def run_too_long(self, draw: Draw) -> None:
        self.ask(m.Run(worker=self._name, text="${x*1048577}"), "SUP-1", refused=["too-long", "wrong-state"])
        self._look("SUP-1")

    def answer(self, draw: Draw) -> None:
        turn, approval = self._turn_id(draw.chance(0.25)), f"A{self._approvals - int(draw.chance(0.25))}"
        feedback = draw.pick([None, "", "再想想"])
        ids = {"worker": self._name, "request_id": turn, "approval_id": approval}
        answer = m.Approve(**ids) if feedback is None else m.Reject(**ids, feedback=feedback)
        self._command(answer, "SUP-14", lambda: self._handle.answer("C", turn, approval, feedback), "SUP-15")
        self._look("SUP-14")

    def cancel(self, draw: Draw) -> None:
        self._cancel(self._turn_id(draw.chance(0.25)))

    def _cancel(self, turn: str) -> None:
        if not (self._handle.is_cancelling and turn == self._turn_id()):  # a port may send that one again, or not
            cancel = m.Cancel(worker=self._name, request_id=turn)
            self._command(cancel, "SUP-16", lambda: self._handle.cancel("C", turn, self._now), "SUP-17", begin="cancel")
            self._look("SUP-16")

    def shut_down(self, draw: Draw) -> None:
        rule = "SUP-25" if self._handle.state == State.STOPPING else "SUP-24"
        self._command(m.Shutdown(worker=self._name), rule, lambda: self._handle.stop(self._now), begin="shutdown")
        self._look("SUP-25")
        self._hear("SUP-25")

    # What the worker does

    def heartbeat(self, draw: Draw) -> None:
        self._say("SUP-20", "heartbeat", None)

    def event(self, draw: Draw) -> None:
        self._say("SUP-13", "event", self._turn_id(draw.chance(0.25)), kind="n", data=len(self.checks))

    def seek_approval(self, draw: Draw) -> None:
        rule = draw.weighted({"SUP-14": 3, "SUP-15": 1})  # the latter uses an approval id again
        if rule == "SUP-14":
            self._approvals += 1
        approval = {"approval_id": f"A{self._approvals}", "plan": f"plan {len(self.checks)}"}
        self._say(rule, "approval_request", self._turn_id(draw.chance(0.15)), **approval)

    def end_turn(self, draw: Draw) -> None:
        is_late, ending, turn = draw.chance(0.25), draw.pick(list(_ENDINGS)), self._handle.turn
        self._say("SUP-13" if is_late else "SUP-12", ending, self._turn_id(is_late), **_ENDINGS[ending])
        if turn and turn.is_cancelling and turn.cancel_result:
            self.do(Await(request="cancel"), "SUP-16")

    def fork(self, draw: Draw) -> None:
        is_daemon = draw.chance() and sys.platform == "linux"  # other systems may offer no way to find one
        self._tool_rule = "SUP-38" if is_daemon else "SUP-26"
        self.do(Cue(worker=self._name, act="daemon" if is_daemon else "fork"))

    def tick(self, draw: Draw) -> None:
        self._advance(draw.weighted({1: 3, 2: 3, 3: 3, 5: 1, 7: 1}))

    # The ways in which a life ends

    def exit(self, draw: Draw) -> None:
        status = draw.pick([0, 3])
        self.do(Cue(worker=self._name, act="exit", status=status))
        self._expect_final("SUP-25" if self._handle.state == State.STOPPING else "SUP-22", status, exit_code=status)

    def finish_and_exit(self, draw: Draw, rule: str = "SUP-23") -> None:
        self._write(message_piece("turn_completed", self._turn_id(), reply="last"), exit=0)
        self._expect_final(rule, 0)

    def fall_silent(self, draw: Draw) -> None:
        if draw.chance(0.4):
            self.shut_down(draw)
        self._advance(8)

    def stall(self, draw: Draw) -> None:
        """Writes half a frame, and then nothing."""
        self._advance(2)
        if not self._handle.is_final:
            self._write({"message": {}, "keep": 20})
            self._advance(8)

    def garble(self, draw: Draw) -> None:
        """Writes a result and a bad frame in one chunk, with another worker standing by."""
        other = f"{self._name}n"
        self.do(steps.Launch(worker=other), "SUP-3")
        self.do(CheckProcess(worker=other, expect={"record": {"token": {"$not": self._token}}}), "SUP-6")
        self._write(message_piece("turn_completed", self._turn_id(), reply="last"), {"body": "{"})
        self.do(steps.Until(worker=other, states=["READY", "STOPPING"], expect={"state": "READY"}), "SUP-3")
        self._expect_clean_up("SUP-21")

    def surprise(self, draw: Draw) -> None:
        """Says `ready` again, or `stopped`. A port may read on past either once it is STOPPING."""
        if self._handle.state == State.STOPPING:
            self.exit(draw)
        elif draw.chance():
            self._say("SUP-21", "stopped", None)
        else:
            self._say("SUP-21", "ready", None, token=self._token)

    def cancel_twice(self, draw: Draw) -> None:
        """Ends the life too, since a port may or may not write the second cancel to the connection."""
        turn = self._turn_id()
        self._cancel(turn)
        if self._handle.state == State.RUNNING:
            self.ask(m.Cancel(worker=self._name, request_id=turn), "SUP-18", begin="again")
            self._look("SUP-18")
            self._say("SUP-12", "turn_cancelled", turn)
            self.do(Await(request="cancel"), "SUP-18")
            self.do(Await(request="again"), "SUP-18")
        self.exit(draw)

    def stop_reading(self, draw: Draw) -> None:
        """Makes the write of `shutdown` fail, and then writes a result."""
        self.do(Cue(worker=self._name, act="stop_reading"))
        self.ask(m.Shutdown(worker=self._name), begin="shutdown")
        self._handle.stop(self._now)
        self._look("SUP-35")
        self.finish_and_exit(draw, "SUP-35")

    # Doing one thing to both the port and the handle

    def _note(self, effect: effects.Effect) -> None:
        match effect:
            case effects.Write():
                self._unheard += self._worker.feed(effect.frame)
            case effects.Signal():
                self._signals.append(effect.name)
            case effects.Drain():
                effect.then(self._now)

    def _command(
        self,
        command: m.ToWorker,
        rule: str,
        decide: Callable[[], object],
        rule_of_ids: str = "",
        **if_taken: Unpack[Handling],
    ) -> None:
        if refusal := refusal_of(decide):
            codes = ["wrong-state", "stale"] if rule_of_ids else ["wrong-state"]  # SUP-1 leaves the choice
            self.ask(command, rule_of_ids if refusal.code == Code.STALE else "SUP-1", refused=codes)
            if self._is_strict and refusal.code == Code.STALE:
                self.ask(command, "SUP-40", refused=["stale"])
            self._hear("SUP-1")
        else:
            self.ask(command, rule, **if_taken)
            self._hear(rule)

    def _connect(self) -> None:
        self.do(Cue(worker=self._name, act="connect"), "SUP-8")
        self._peer, self._sent = self._handle.accept(), 0

    def _write(self, *stream: dict[str, Any], exit: int | None = None) -> None:
        self.do(steps.Send(worker=self._name, stream=list(stream), exit=exit))
        frames = [Piece(**piece).frame(self._name, seq) for seq, piece in enumerate(stream, self._sent)]
        self._sent += len(frames)
        self._handle.receive(self._peer, b"".join(frames), self._now)

    def _say(self, rule: str, name: str, request_id: str | None, **payload: Any) -> None:
        self._write(message_piece(name, request_id, **payload))
        if self._handle.failure:
            self._expect_clean_up("SUP-21")
        else:
            self._look(rule)

    def _advance(self, ticks: int) -> None:
        """Stops to look at the last tick before each of the handle's deadlines, and at the first after it."""
        handle, end = self._handle, self._now + ticks * _TICK_MS
        while self._now < end and (deadline := handle.deadline) is not None:
            ms = max(1, (min(deadline, end) - self._now) // _TICK_MS) * _TICK_MS
            self.ask(m.Advance(ms=ms))
            self._now, then = min(deadline, self._now + ms), self._now + ms
            handle.wake()
            self._now = then
            if handle.failure:
                self._expect_clean_up(_RULE_OF_REASON[handle.failure.code])
            elif "SIGKILL" in self._signals:
                self._expect_final("SUP-24", -9, signal="SIGKILL", forced=handle.forced)
            elif handle.state == State.STOPPING:
                terms = self._signals.count("SIGTERM")
                self.do(CheckProcess(worker=self._name, soon=terms > 0, expect={"terms": terms}), "SUP-24")
            else:
                self._look("SUP-20")

    def _turn_id(self, is_stale: bool = False) -> str:
        """Gives the id of the newest turn, or of the one before."""
        turns = self._turns[:-1] if is_stale else self._turns
        return turns[-1].request_id if turns else "never-used"

    # What must be seen

    def _hear(self, rule: str) -> None:
        """Expects the frames that the handle has written. Only a turn's own request id is known to the controller."""
        expect = [
            {"type": type_name(type(message)), "payload": msgspec.to_builtins(message.payload)}
            | ({"request_id": message.request_id} if isinstance(message, RunTurn) else {})
            for message in self._unheard
        ]
        self._unheard.clear()
        self.do(Hear(worker=self._name, expect=expect), rule)

    def _look(self, rule: str) -> None:
        self.do(Settle())
        self.ask(m.Status(worker=self._name), rule, expect=self._status())

    def _expect_clean_up(self, rule: str) -> None:
        """Lets the time of all stages pass. A port may skip any but the last, so the worker does nothing more."""
        self.do(Settle())
        self.ask(m.Status(worker=self._name), rule, expect={"state": {"$any": ["STOPPING", "STOPPED", "FAILED"]}})
        self.ask(m.Advance(ms=2 * _TIMES["stage_ms"] + _TICK_MS))
        self._expect_final(rule, -9)

    def _expect_final(self, rule: str, returncode: int, **status: object) -> None:
        self._handle.exited(returncode)
        self._handle.reap(self._now)
        self.do(steps.Until(worker=self._name, expect=self._status() | status), rule)
        if failure := self._handle.failure:
            reasons = ["exited", "closed"] if failure.code == Code.EXITED else [str(failure.code)]
            self.ask(m.Status(worker=self._name), "SUP-39", expect={"reason": {"$any": reasons}})
        else:
            self.ask(m.Status(worker=self._name), "SUP-25", expect={"reason": None})
        self._examine("SUP-27", status="gone", socket_exists=False)
        if self._tool_rule:
            tool = f"{self._name}.tool"
            self.do(CheckProcess(worker=tool, soon=True, expect={"status": {"$not": "alive"}}), self._tool_rule)
        shown = [{"data": event.data} for event in self._view.take()]
        self.ask(m.Read(view=self._name), "SUP-28", expect={"events": shown})

    def _status(self) -> dict[str, Any]:
        approval = self._handle.approval
        return {
            "state": str(self._handle.state),
            "approval_id": approval and approval.approval_id,
            "plan": approval and approval.plan,
            "ended": [{"request_id": t.request_id, "outcome": t.outcome.kind} for t in self._turns if t.outcome],
        }

    def _examine(self, rule: str, **facts: Any) -> None:
        self.do(CheckProcess(worker=self._name, expect=facts), rule)
