"""Turns a run of actions into steps, with the pure core's handle to say what must be seen after each."""

from collections.abc import Callable
from typing import Any

from muster.core.connection import Connection
from muster.core.handle import Handle, State, Turn
from muster.core.refusal import Refusal
from muster_conformance.fuzz.targets import Check

# Time moves in multiples of TICK_MS, so it never stops where the chapter leaves a choice.
TICK_MS = 2000
_START_MS, _STAGE_MS, _LOST_MS = 13_000, 4500, 15_000
_NEEDS = ("envelope", "manual-timers")


class Model:
    """Each public method below `act` is an action. An id is given by its age: 0 is the newest, and 1 the one before."""

    def __init__(self) -> None:
        self.checks: list[Check] = []
        self._workers = 0
        times = {"start_ms": _START_MS, "heartbeat_ms": 100, "lost_ms": _LOST_MS, "stage_ms": _STAGE_MS}
        self._step(None, "stage", manual=True, times=times)
        self._handle = Handle()

    def act(self, name: str, *arguments: Any) -> None:
        """Does an action, to a new worker if the last has ended. Any but two of them makes it ready first."""
        if self._handle.is_final or not self._workers:
            self._launch()
        if self._handle.state == State.STARTING and name not in ("tick", "stranger"):
            self._get_ready()
        getattr(self, name)(*arguments)

    def _launch(self) -> None:
        self._workers += 1
        self._name = f"W{self._workers}"
        self._handle = Handle()
        self._worker = Connection(self._name, "worker")
        self._turns: list[Turn] = []
        self._approvals = 0
        self._shown: list[dict[str, Any]] = []
        self._has_tool = False
        self._silent_ms = self._waited_ms = 0
        self._token = f"${{{self._name}.token}}"
        self._step("SUP-4", "launch", worker=self._name, to="STARTING", trust=self._name)
        self._step(None, "cue", worker=self._name, act="ignore_term")
        self._request(None, "watch", {"view": self._name})
        self._examine("SUP-26", own_group=True)
        self._examine("SUP-11", record={"trust": self._name})
        self._examine("SUP-6", token_in_arguments=False, token_in_environment=False, token_in_log=False)
        self._examine("SUP-9", private_socket=True)

    def _get_ready(self) -> None:
        self._step("SUP-8", "cue", worker=self._name, act="connect")
        self.checks.append(Check({"do": "await", "request": self._name, "waiting": True}, "SUP-4"))
        self._write({"message": {"type": "ready", "payload": {"token": self._token}}})
        self.checks.append(Check({"do": "await", "request": self._name}, "SUP-4"))
        self._handle.admit(Connection(self._name, "supervisor"))
        self._silent_ms = 0

    # The caller

    def run(self) -> None:
        variable = f"{self._name}.R{len(self._turns) + 1}"
        request_id = f"${{{variable}}}"
        used = {"$not": {"$any": [turn.request_id for turn in self._turns]}}
        taken = {"save": {variable: "request_id"}, "expect": {"request_id": used}}
        if self._command("SUP-12", "run", {"text": "go"}, lambda: self._handle.run(request_id, "go"), taken):
            assert self._handle.turn
            self._turns.append(self._handle.turn)
            self._hear("SUP-12", {"type": "run_turn", "request_id": request_id})
        self._look("SUP-1")

    def run_too_long(self) -> None:
        self._request("SUP-1", "run", {"text": "${x*1048577}"}, refused=["too-long", "wrong-state"])
        self._look("SUP-1")

    def answer(self, turn_age: int, approval_age: int, feedback: str | None) -> None:
        request_id, approval_id = self._turn_id(turn_age), f"A{self._approvals - approval_age}"
        name, extra = ("approve", {}) if feedback is None else ("reject", {"feedback": feedback})
        args = {"request_id": request_id, "approval_id": approval_id, **extra}
        if self._command("SUP-15", name, args, lambda: self._handle.answer("C", request_id, approval_id, feedback), {}):
            payload = {"target_request_id": request_id, "approval_id": approval_id, **extra}
            self._hear("SUP-14", {"type": name, "payload": payload})
        self._look("SUP-14")

    def cancel(self, turn_age: int) -> None:
        request_id, turn = self._turn_id(turn_age), self._handle.turn
        if turn and turn.is_cancelling and turn_age == 0:
            return  # which may be sent again, or not
        begin = {"begin": "cancel"}
        if self._command(
            "SUP-17", "cancel", {"request_id": request_id}, lambda: self._handle.cancel("C", request_id), begin
        ):
            self._waited_ms = 0
            self._hear("SUP-16", {"type": "cancel_turn", "payload": {"target_request_id": request_id}})
        self._look("SUP-16")

    def cancel_twice(self) -> None:
        """A port may send the second cancel too, so the connection is not listened to again."""
        self.cancel(0)
        if self._handle.turn and self._handle.state == State.RUNNING:
            self._request("SUP-18", "cancel", {"request_id": self._turn_id(0)}, begin="again")
            self._look("SUP-18")
            self.end(0, "cancelled")
            self.checks.append(Check({"do": "await", "request": "again"}, "SUP-18"))
        self.exit(0)

    def shutdown(self) -> None:
        self._request("SUP-25", "shutdown", {}, begin="shutdown")
        if self._handle.stop(None):
            self._waited_ms = 0
            self._hear("SUP-24", {"type": "shutdown"})
        self._look("SUP-25")
        self._hear("SUP-25")

    # The worker

    def stranger(self, form: str) -> None:
        if self._handle.state == State.STARTING:
            self._step("SUP-8", "cue", worker=self._name, act="connect")
            self._write({"message": {"type": "ready", "payload": {"token": form.format(self._token)}}})
            self._step("SUP-7", "hear", worker=self._name, closed=True)
            self._look("SUP-8")

    def heartbeat(self) -> None:
        self._say("SUP-20", "heartbeat", None)

    def event(self, turn_age: int) -> None:
        self._say("SUP-13", "event", self._turn_id(turn_age), kind="n", data=len(self.checks))

    def ask(self, turn_age: int, is_new: bool) -> None:
        self._approvals += is_new
        ids = {"approval_id": f"A{self._approvals}", "plan": f"plan {len(self.checks)}"}
        self._say("SUP-14" if is_new else "SUP-15", "approval_request", self._turn_id(turn_age), **ids)

    def end(self, turn_age: int, how: str) -> None:
        payload = {"completed": {"reply": "done"}, "failed": {"error": "broken"}, "cancelled": {}}[how]
        turn = self._handle.turn
        self._say("SUP-13" if turn_age else "SUP-12", f"turn_{how}", self._turn_id(turn_age), **payload)
        if turn and turn.is_cancelling and turn.outcome:
            self.checks.append(Check({"do": "await", "request": "cancel"}, "SUP-16"))

    def garble(self) -> None:
        """A result and a bad frame in one chunk, with another worker standing by."""
        neighbour = f"{self._name}n"
        self._step("SUP-3", "launch", worker=neighbour)
        self._step("SUP-6", "process", worker=neighbour, expect={"record": {"token": {"$not": self._token}}})
        self._write(self._last_result(), {"body": "{"})
        self._step("SUP-3", "until", worker=neighbour, states=["READY", "STOPPING"], expect={"state": "READY"})
        self._fail("SUP-21", Refusal("invalid-json", ""))

    def stall(self) -> None:
        """Half a frame, and then nothing."""
        handle = self._handle
        self.tick(2)
        if not handle.is_final:
            self._write({"message": {}, "keep": 20})
            self.tick(8)

    def stop_reading(self) -> None:
        """The shutdown's write fails, and a result follows."""
        self._step(None, "cue", worker=self._name, act="stop_reading")
        self._request(None, "shutdown", {}, begin="shutdown")
        self._handle.stop(None)
        self._look("SUP-35")
        self._write(self._last_result(), exit=0)
        self._finish("SUP-35", 0, {})

    def finish_and_exit(self) -> None:
        self._write(self._last_result(), exit=0)
        self._finish("SUP-23", 0, {})

    def fork(self) -> None:
        if not self._has_tool:
            self._has_tool = True
            self._step(None, "cue", worker=self._name, act="fork")

    def exit(self, status: int) -> None:
        self._step(None, "cue", worker=self._name, act="exit", status=status)
        rule = "SUP-25" if self._handle.state == State.STOPPING else "SUP-22"
        self._finish(rule, status, {"exit_code": status})

    # The clock

    def tick(self, ticks: int) -> None:
        """A tick at a time, so that it is known which timer came first."""
        for _ in range(ticks):
            self._step(None, "advance", args={"ms": TICK_MS})
            self._silent_ms += TICK_MS
            self._waited_ms += TICK_MS
            is_overdue = self._handle.turn and self._handle.turn.is_cancelling and self._waited_ms > _STAGE_MS
            if self._handle.state == State.STARTING:
                if self._waited_ms > _START_MS:
                    return self._fail("SUP-10", Refusal("start-timeout", ""))
            elif self._handle.state == State.STOPPING:
                if self._waited_ms > 2 * _STAGE_MS:
                    return self._finish("SUP-24", -9, {"signal": "SIGKILL", "forced": True})
                terms = int(self._waited_ms > _STAGE_MS)
                self._step("SUP-24", "process", worker=self._name, soon=bool(terms), expect={"terms": terms})
            elif self._silent_ms > _LOST_MS:
                return self._fail("SUP-20", Refusal("silent cancel-timeout" if is_overdue else "silent", ""))
            elif is_overdue:
                return self._fail("SUP-19", Refusal("cancel-timeout", ""))
        return self._look("SUP-20")

    # What must be seen

    def _command(self, rule: str, name: str, args: Any, decide: Callable[[], object], if_taken: Any) -> bool:
        try:
            decide()
        except Refusal as refusal:
            codes = [refusal.code] if refusal.code == "stale" or name == "run" else ["wrong-state", "stale"]
            self._request(rule if refusal.code == "stale" else "SUP-1", name, args, refused=codes)
            self._hear("SUP-1")
            return False
        self._request(rule, name, args, **if_taken)
        return True

    def _say(self, rule: str, name: str, request_id: str | None, **payload: Any) -> None:
        message = {"type": name, "request_id": request_id, "payload": payload}
        self._write({"message": message})
        self._silent_ms = 0
        try:
            for received in self._handle.connection.feed(self._worker.send(name, request_id, **payload)):
                if event := self._handle.receive(received):
                    self._shown.append({"data": event.data})
        except Refusal as refusal:
            return self._fail("SUP-21", refusal)
        return self._look(rule)

    def _last_result(self) -> dict[str, Any]:
        request_id, payload = self._turn_id(0), {"reply": "last"}
        (message,) = self._handle.connection.feed(self._worker.send("turn_completed", request_id, **payload))
        self._handle.receive(message)
        return {"message": {"type": "turn_completed", "request_id": request_id, "payload": payload}}

    def _fail(self, rule: str, failure: Refusal) -> None:
        """A port may now skip any stage, so the worker does nothing more."""
        self._handle.stop(failure)
        self.checks.append(Check({"do": "settle"}))
        self._request(rule, "status", {}, expect={"state": {"$any": ["STOPPING", "STOPPED", "FAILED"]}})
        self._step(None, "advance", args={"ms": 2 * _STAGE_MS + TICK_MS})
        self._finish(rule, -9, {})

    def _finish(self, rule: str, returncode: int, expect: dict[str, Any]) -> None:
        self._handle.reap(returncode)
        failure = self._handle.failure
        reason = failure and {"$any": failure.code.replace("exited", "exited closed").split()}
        self._step(rule, "until", worker=self._name, expect=self._standing() | {"reason": reason} | expect)
        self._examine("SUP-27", status="gone", socket_exists=False)
        if self._has_tool:
            self._step(
                "SUP-26", "process", worker=f"{self._name}.tool", soon=True, expect={"status": {"$not": "alive"}}
            )
        self._step("SUP-28", "read", args={"view": self._name}, expect={"events": self._shown})

    def _look(self, rule: str) -> None:
        self.checks.append(Check({"do": "settle"}))
        self._request(rule, "status", {}, expect=self._standing())

    def _standing(self) -> dict[str, Any]:
        approval = self._handle.approval
        return {
            "state": str(self._handle.state),
            "approval_id": approval and approval.approval_id,
            "plan": approval and approval.plan,
            "ended": [{"request_id": t.request_id, "outcome": t.outcome.kind} for t in self._turns if t.outcome],
        }

    def _turn_id(self, age: int) -> str:
        return self._turns[-1 - age].request_id if age < len(self._turns) else "never-used"

    def _write(self, *stream: dict[str, Any], **fields: Any) -> None:
        self._step(None, "send", worker=self._name, stream=list(stream), **fields)

    def _examine(self, rule: str, **facts: Any) -> None:
        self._step(rule, "process", worker=self._name, expect=facts)

    def _hear(self, rule: str, *expect: dict[str, Any]) -> None:
        self._step(rule, "hear", worker=self._name, expect=list(expect))

    def _request(self, rule: str | None, name: str, args: dict[str, Any], **fields: Any) -> None:
        self._step(rule, name, args={"worker": self._name, **args}, **fields)

    def _step(self, rule: str | None, name: str, **fields: Any) -> None:
        self.checks.append(Check({"do": f"supervisor.{name}", **fields}, rule, (), _NEEDS))
