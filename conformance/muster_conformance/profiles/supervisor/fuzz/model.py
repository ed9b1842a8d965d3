"""A model of a supervisor, with the pure core's handle to say what must be seen after each action."""

from collections.abc import Callable
from typing import Any

from muster.core.connection import Connection
from muster.core.refusal import Code, Refusal
from muster.core.supervisor.handle import Handle, State, Turn
from muster_conformance.fuzz.drafts import Draft

# Time moves in multiples of _TICK_MS, so it never stops where the chapter leaves a choice.
_TICK_MS = 2000
_START_MS, _STAGE_MS, _LOST_MS = 13_000, 4500, 15_000


class Model(Draft):
    """An id is given by its age: 0 is the newest, and 1 the one before."""

    def __init__(self) -> None:
        super().__init__(needs=["envelope", "manual-timers"])
        self._workers = 0
        times = {"start_ms": _START_MS, "heartbeat_ms": 100, "lost_ms": _LOST_MS, "stage_ms": _STAGE_MS}
        self.do("supervisor.stage", manual=True, times=times)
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
        self._on_worker("launch", "SUP-4", to="STARTING", trust=self._name)
        self._on_worker("cue", act="ignore_term")
        self._request("watch", None, {"view": self._name})
        self._examine("SUP-26", own_group=True)
        self._examine("SUP-11", record={"trust": self._name})
        self._examine("SUP-6", token_in_arguments=False, token_in_environment=False, token_in_log=False)
        self._examine("SUP-9", private_socket=True)

    def _get_ready(self) -> None:
        self._on_worker("cue", "SUP-8", act="connect")
        self.do("await", "SUP-4", request=self._name, waiting=True)
        self._write({"message": {"type": "ready", "payload": {"token": self._token}}})
        self.do("await", "SUP-4", request=self._name)
        self._handle.admit(Connection(self._name, "supervisor"))
        self._silent_ms = 0

    # The caller

    def run(self) -> None:
        variable = f"{self._name}.R{len(self._turns) + 1}"
        request_id = f"${{{variable}}}"
        used = {"$not": {"$any": [turn.request_id for turn in self._turns]}}
        taken = {"save": {variable: "request_id"}, "expect": {"request_id": used}}
        if self._command("run", "SUP-12", {"text": "go"}, lambda: self._handle.run(request_id, "go"), taken):
            assert self._handle.turn
            self._turns.append(self._handle.turn)
            self._hear("SUP-12", {"type": "run_turn", "request_id": request_id})
        self._look("SUP-1")

    def run_too_long(self) -> None:
        self._request("run", "SUP-1", {"text": "${x*1048577}"}, refused=["too-long", "wrong-state"])
        self._look("SUP-1")

    def answer(self, turn_age: int, approval_age: int, feedback: str | None) -> None:
        request_id, approval_id = self._turn_id(turn_age), f"A{self._approvals - approval_age}"
        name, extra = ("approve", {}) if feedback is None else ("reject", {"feedback": feedback})
        args = {"request_id": request_id, "approval_id": approval_id, **extra}
        if self._command(name, "SUP-15", args, lambda: self._handle.answer("C", request_id, approval_id, feedback), {}):
            payload = {"target_request_id": request_id, "approval_id": approval_id, **extra}
            self._hear("SUP-14", {"type": name, "payload": payload})
        self._look("SUP-14")

    def cancel(self, turn_age: int) -> None:
        request_id, turn = self._turn_id(turn_age), self._handle.turn
        if turn and turn.is_cancelling and turn_age == 0:
            return  # which may be sent again, or not
        args, begin = {"request_id": request_id}, {"begin": "cancel"}
        if self._command("cancel", "SUP-17", args, lambda: self._handle.cancel("C", request_id), begin):
            self._waited_ms = 0
            self._hear("SUP-16", {"type": "cancel_turn", "payload": {"target_request_id": request_id}})
        self._look("SUP-16")

    def cancel_twice(self) -> None:
        """A port may send the second cancel too, so the connection is not listened to again."""
        self.cancel(0)
        if self._handle.turn and self._handle.state == State.RUNNING:
            self._request("cancel", "SUP-18", {"request_id": self._turn_id(0)}, begin="again")
            self._look("SUP-18")
            self.end(0, "cancelled")
            self.do("await", "SUP-18", request="again")
        self.exit(0)

    def shutdown(self) -> None:
        self._request("shutdown", "SUP-25", {}, begin="shutdown")
        if self._handle.stop(None):
            self._waited_ms = 0
            self._hear("SUP-24", {"type": "shutdown"})
        self._look("SUP-25")
        self._hear("SUP-25")

    # The worker

    def stranger(self, form: str) -> None:
        if self._handle.state == State.STARTING:
            self._on_worker("cue", "SUP-8", act="connect")
            self._write({"message": {"type": "ready", "payload": {"token": form.format(self._token)}}})
            self._on_worker("hear", "SUP-7", closed=True)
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
            self.do("await", "SUP-16", request="cancel")

    def garble(self) -> None:
        """A result and a bad frame in one chunk, with another worker standing by."""
        neighbour = f"{self._name}n"
        self.do("supervisor.launch", "SUP-3", worker=neighbour)
        self.do("supervisor.process", "SUP-6", worker=neighbour, expect={"record": {"token": {"$not": self._token}}})
        self._write(self._last_result(), {"body": "{"})
        self.do("supervisor.until", "SUP-3", worker=neighbour, states=["READY", "STOPPING"], expect={"state": "READY"})
        self._fail("SUP-21", Refusal(Code.INVALID_JSON, ""))

    def stall(self) -> None:
        """Half a frame, and then nothing."""
        handle = self._handle
        self.tick(2)
        if not handle.is_final:
            self._write({"message": {}, "keep": 20})
            self.tick(8)

    def stop_reading(self) -> None:
        """The shutdown's write fails, and a result follows."""
        self._on_worker("cue", act="stop_reading")
        self._request("shutdown", None, {}, begin="shutdown")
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
            self._on_worker("cue", act="fork")

    def exit(self, status: int) -> None:
        self._on_worker("cue", act="exit", status=status)
        rule = "SUP-25" if self._handle.state == State.STOPPING else "SUP-22"
        self._finish(rule, status, {"exit_code": status})

    # The clock

    def tick(self, ticks: int) -> None:
        """A tick at a time, so that it is known which timer came first."""
        for _ in range(ticks):
            self.do("supervisor.advance", args={"ms": _TICK_MS})
            self._silent_ms += _TICK_MS
            self._waited_ms += _TICK_MS
            is_overdue = self._handle.turn and self._handle.turn.is_cancelling and self._waited_ms > _STAGE_MS
            if self._handle.state == State.STARTING:
                if self._waited_ms > _START_MS:
                    return self._fail("SUP-10", Refusal(Code.START_TIMEOUT, ""))
            elif self._handle.state == State.STOPPING:
                if self._waited_ms > 2 * _STAGE_MS:
                    return self._finish("SUP-24", -9, {"signal": "SIGKILL", "forced": True})
                terms = int(self._waited_ms > _STAGE_MS)
                self._on_worker("process", "SUP-24", soon=bool(terms), expect={"terms": terms})
            elif self._silent_ms > _LOST_MS:
                return self._fail("SUP-20", Refusal(Code.SILENT, ""), *([Code.CANCEL_TIMEOUT] if is_overdue else []))
            elif is_overdue:
                return self._fail("SUP-19", Refusal(Code.CANCEL_TIMEOUT, ""))
        return self._look("SUP-20")

    # What must be seen

    def _command(self, name: str, rule: str, args: Any, decide: Callable[[], object], if_taken: Any) -> bool:
        try:
            decide()
        except Refusal as refusal:
            codes = [refusal.code] if name == "run" else ["wrong-state", "stale"]
            self._request(name, rule if refusal.code == "stale" else "SUP-1", args, refused=codes)
            self._hear("SUP-1")
            return False
        self._request(name, rule, args, **if_taken)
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

    def _fail(self, rule: str, failure: Refusal, *others: Code) -> None:
        """A port may now skip any stage, so the worker does nothing more."""
        self._handle.stop(failure)
        self.do("settle")
        self._request("status", rule, {}, expect={"state": {"$any": ["STOPPING", "STOPPED", "FAILED"]}})
        self.do("supervisor.advance", args={"ms": 2 * _STAGE_MS + _TICK_MS})
        self._finish(rule, -9, {}, *others)

    def _finish(self, rule: str, returncode: int, expect: dict[str, Any], *other_reasons: Code) -> None:
        self._handle.reap(returncode)
        self._on_worker("until", rule, expect=self._standing() | expect)
        if failure := self._handle.failure:
            reasons = [*failure.code.replace("exited", "exited closed").split(), *other_reasons]
            self._request("status", "SUP-39", {}, expect={"reason": {"$any": reasons}})
        else:
            self._request("status", "SUP-25", {}, expect={"reason": None})
        self._examine("SUP-27", status="gone", socket_exists=False)
        if self._has_tool:
            self.do(
                "supervisor.process",
                "SUP-26",
                worker=f"{self._name}.tool",
                soon=True,
                expect={"status": {"$not": "alive"}},
            )
        self.do("supervisor.read", "SUP-28", args={"view": self._name}, expect={"events": self._shown})

    def _look(self, rule: str) -> None:
        self.do("settle")
        self._request("status", rule, {}, expect=self._standing())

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
        self._on_worker("send", stream=list(stream), **fields)

    def _examine(self, rule: str, **facts: Any) -> None:
        self._on_worker("process", rule, expect=facts)

    def _hear(self, rule: str, *expect: dict[str, Any]) -> None:
        self._on_worker("hear", rule, expect=list(expect))

    def _request(self, name: str, rule: str | None, args: dict[str, Any], **fields: Any) -> None:
        self.do(f"supervisor.{name}", rule, args={"worker": self._name, **args}, **fields)

    def _on_worker(self, name: str, rule: str | None = None, **fields: Any) -> None:
        self.do(f"supervisor.{name}", rule, worker=self._name, **fields)
