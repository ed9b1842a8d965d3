"""The suite's side of callbacks: it answers as the case has scripted, or else as the profile usually does."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from muster_conformance.adapters.adapter import Adapter
from muster_conformance.adapters.protocol import Call, Message, operation
from muster_conformance.errors import AdapterBroke, ProtocolError, Skip
from muster_conformance.scenes import patterns
from muster_conformance.scenes.observer import Observer
from muster_conformance.scenes.transcript import Transcript
from muster_conformance.text import show_value

_MAX_CALLS = 100_000

# Gives the usual answer to a callback, from its name and its arguments.
Respond = Callable[[str, Message], Message]


class CallFailed(Exception):
    """Raised by a responder, to answer with an error."""


class Script(msgspec.Struct, kw_only=True):
    """How to treat the next `times` calls of `op` whose arguments fit `when`."""

    op: str
    when: Any
    times: int | None
    result: dict[str, Any] | None
    error: str | None
    then: Literal["answer", "hold", "kill"]
    effect: bool
    optional: bool
    is_met: bool = False


class Held(msgspec.Struct):
    """A call that waits for its answer. `outcome` is set if its effect has already happened."""

    adapter_name: str
    adapter: Adapter
    call: Call
    outcome: dict[str, Any] | None = None


class Callbacks:
    """`intercept` sees each call first. If it keeps one, as a sweep may, it answers that or hands it to `dispatch`."""

    def __init__(
        self, transcript: Transcript, observer: Observer, respond: Respond, kill: Callable[[str], None]
    ) -> None:
        self.scripts: list[Script] = []
        self.calls: list[Call] = []
        self.held: list[Held] = []
        self.answered = 0
        self.intercept: Callable[[Held], bool] = lambda held: False
        self._transcript = transcript
        self._observer = observer
        self._respond = respond
        self._kill = kill
        self._is_muted = False

    def mute(self) -> None:
        """The case is over, and further calls go unanswered."""
        self._is_muted = True

    def confirm_premises(self) -> None:
        """Raises `Skip` if the case has scripted a failure that never came about, since it then showed nothing."""
        for script in self.scripts:
            is_failure = script.error is not None or script.then == "kill"
            if is_failure and not script.is_met and not script.optional:
                raise Skip(f"the port has to call {script.op}, at which the case brings about a failure")

    def receive(self, name: str, adapter: Adapter, call: Call) -> None:
        if len(self.calls) >= _MAX_CALLS:
            raise AdapterBroke(f"the adapter made over {_MAX_CALLS} callbacks in one case")
        self.calls.append(call)
        if self._is_muted:
            return
        self._transcript.received(name, call.op, call.args)
        _arguments(call)  # a malformed call is the adapter's fault, even if a script answers it
        self._observer.called(adapter, call)
        if not self.intercept(held := Held(name, adapter, call)):
            self.dispatch(held)

    def dispatch(self, held: Held) -> None:
        """Treats a call as the case has scripted, or else as usual."""
        script = self._script_for(held.call)
        if script is None:
            self.answer(held)
            return
        if script.effect:
            held.outcome = self._usual_outcome(held.call)
        if script.then == "kill":
            self._kill(held.adapter_name)
        elif script.then == "hold":
            self.held.append(held)
        else:
            self.answer(held, script.result, script.error)

    def answer(self, held: Held, result: dict[str, Any] | None = None, error: str | None = None) -> None:
        if result is not None or error is not None:
            outcome: dict[str, Any] = {"result": result} if error is None else {"error": error}
        else:
            outcome = held.outcome or self._usual_outcome(held.call)
        self._transcript.sent(held.adapter_name, held.call.op, outcome)
        self.answered += 1
        self._observer.answered(held.adapter, held.call, outcome, is_usual=result is None and "error" not in outcome)
        held.adapter.send({"call": held.call.call, **outcome})

    def _script_for(self, call: Call) -> Script | None:
        for script in self.scripts:
            if script.op == call.op and script.times != 0 and patterns.fits(script.when, call.args):
                script.is_met = True
                if script.times is not None:
                    script.times -= 1
                return script
        return None

    def _usual_outcome(self, call: Call) -> dict[str, Any]:
        try:
            return {"result": msgspec.to_builtins(self._respond(call.op, _arguments(call)))}
        except CallFailed as failure:
            return {"error": str(failure)}


def _arguments(call: Call) -> Message:
    declared = operation(call.op)
    if declared is None or not declared.is_callback:
        raise ProtocolError(f"the adapter called {show_value(call.op)}, which is not a callback")
    try:
        return msgspec.convert(call.args, declared.args)
    except ValueError as error:
        raise ProtocolError(f"the arguments of {call.op} do not fit their schema: {error}") from None
