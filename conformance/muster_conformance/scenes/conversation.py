"""The adapters of one running case, and the requests that pass to them."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec

from muster_conformance.adapters.adapter import Adapter, wait_for_any
from muster_conformance.adapters.launcher import Launcher
from muster_conformance.adapters.protocol import UNSUPPORTED, Call, Greeting, Operation, Reply, operation
from muster_conformance.errors import AdapterHung, CaseEnded, Mismatch, PortError, Skip, SuiteError, WrongShape
from muster_conformance.scenes.callbacks import Callbacks, Respond
from muster_conformance.scenes.observer import Observer
from muster_conformance.scenes.transcript import Transcript
from muster_conformance.scenes.variables import TABLE, Variables
from muster_conformance.scenes.witness import Exchange
from muster_conformance.text import shorten, show_lines, show_value, visible

MAIN = "main"


class Pending(msgspec.Struct):
    """A request that has been sent. Its `reply` stays None if the suite kills the adapter first.

    `misfit` says why a result does not fit its schema.
    """

    adapter: Adapter
    op: Operation
    args: dict[str, Any]
    seen: Exchange
    reply: Reply | None = None
    misfit: str | None = None


class Conversation:
    """It begins with one adapter, `MAIN`, which the judge has lent. `while_waiting` is work for idle moments.

    `sent` has every request, in order. A sweep replaces `wait_for_bytes`, to act while the case waits for the port,
    and `on_settled`, to act each time that every adapter has answered `settle`.
    """

    def __init__(
        self,
        launcher: Launcher,
        lent: Adapter,
        greeting: Greeting,
        variables: Variables,
        transcript: Transcript,
        observer: Observer,
        respond: Respond,
        while_waiting: Callable[[], None],
    ) -> None:
        self.launcher = launcher
        self.adapters = {MAIN: lent}
        self.begun: dict[str, Pending] = {}
        self.sent: list[Pending] = []
        self.callbacks = Callbacks(transcript, observer, respond, self.kill)
        self.wait_for_bytes: Callable[[list[Adapter], float], bool] = wait_for_any
        self.on_settled: Callable[[], None] = lambda: None
        self._lent = [lent]
        self.greeting = greeting
        self._variables = variables
        self._transcript = transcript
        self._observer = observer
        self._while_waiting = while_waiting
        self._needs_reset = False
        self._pending: dict[tuple[Adapter, int], Pending] = {}
        self._introduce(MAIN)

    def is_at_work(self) -> bool:
        return bool(self._pending) or self._needs_reset

    def start(self, *names: str, env: Mapping[str, str] | None = None, wrapper: Sequence[str] = ()) -> None:
        """Starts an adapter under each name, killing any that has it now."""
        if names != (MAIN,) or not env:  # otherwise it is one process, in another environment
            self.need_shared_pids()
        for name in names:
            if name in self.adapters:
                self.kill(name)
            self.adapters[name] = self.launcher.spawn(env, wrapper)
            self._transcript.note(f"start adapter {name} {show_value(env) if env else ''}")
        for name in names:
            self.launcher.greet(self.adapters[name])
            self._introduce(name)

    def borrow(self, name: str, adapter: Adapter) -> None:
        """Gives a name to an adapter that is running already, and that outlives the case as the first one does."""
        self._lent.append(adapter)
        self.adapters[name] = adapter
        self._introduce(name)

    def kill(self, name: str) -> None:
        if name not in self.adapters:
            raise SuiteError(f"no adapter is called {name}")
        self.adapters[name].kill()
        self._transcript.note(f"kill adapter {name}")

    def _introduce(self, name: str) -> None:
        self._variables[f"{name}.pid"] = pid = self.adapters[name].greeting.pid
        if name == MAIN and not self.declares("pid"):
            self._variables["pid"] = pid

    def need_shared_pids(self) -> None:
        """Ends the case, unjudged, unless a pid means the same to the port as to the suite."""
        if not self._lent[0].shares_pids:
            pid = self._lent[0].greeting.pid
            remedy = "the adapter has to run in Muster's pid namespace, as with `docker run --pid=host`"
            raise Skip(f"{remedy}, and give its real pid in hello: process {pid} here is not the port")

    def declares(self, name: str) -> bool:
        return self.greeting.declares(name)

    def name_of(self, adapter: Adapter) -> str:
        return next((name for name, other in self.adapters.items() if other is adapter), "")

    def begin(self, op: str, args: Mapping[str, Any] | None = None, on: str = MAIN) -> Pending:
        """Sends a request. An argument left out takes its default, or else the variable of its name."""
        declared, adapter = operation(op), self.adapters.get(on)
        if declared is None or adapter is None or not adapter.is_running:
            raise SuiteError(f"cannot send {op}: " + (f"no adapter {on} runs" if declared else "no such request"))
        defaults, required = signature(declared)
        full = {name: self._variables[name] for name in required if name in self._variables} | defaults
        full.update(args or {})
        if missing := set(required) - full.keys():
            raise SuiteError(f"{op} needs the argument {min(missing)}")
        self._needs_reset |= declared.keeps_state
        self._transcript.sent(on, op, full)
        seen = self._observer.sending(adapter, op, full, declared.keeps_state)
        self._pending[adapter, adapter.send_request(op, full)] = pending = Pending(adapter, declared, full, seen)
        self.sent.append(pending)
        return pending

    def finish(self, pending: Pending, patience: float = 0) -> Reply | None:
        """Waits for the reply, for the usual time plus `patience`. None if the suite killed the adapter."""
        self._while_waiting()
        seconds = self.launcher.timeout + patience
        if not self.wait_until(lambda: pending.reply is not None or not pending.adapter.is_running, seconds):
            raise AdapterHung(pending.op.name, seconds, self._why_no_reply(pending.adapter))
        reply = pending.reply
        if reply and reply.error is not None:
            error = show_lines(reply.error.splitlines())
            raise PortError(f"{pending.op.name} ended in an error, which is not a refusal", {"error": error})
        if pending.misfit:
            raise WrongShape(f"the result of {pending.op.name} does not fit its schema: {pending.misfit}")
        return reply

    def _why_no_reply(self, adapter: Adapter) -> str:
        if adapter.has_unfinished_line:
            return "The adapter has begun a line, and has not ended it with LF."
        if os.path.lexists(f"{self._variables['path']}.lock"):
            return f"The port may be waiting for {TABLE}.lock, which exists."
        if any(held.adapter is adapter for held in self.callbacks.held):
            return "A callback is being held, and the adapter has to go on answering meanwhile."
        return "The port may be stuck; if it is only slow, raise --timeout."

    def request(self, op: str, args: Mapping[str, Any] | None = None, on: str = MAIN) -> dict[str, Any]:
        """The result of a request that has to succeed."""
        reply = self.finish(self.begin(op, args, on))
        if reply is None or reply.result is None:
            raise Mismatch(f"{op}: expected a result, got {describe(reply)}")
        return reply.result

    def settle(self) -> None:
        """Returns once no adapter will do anything more by itself."""
        for _ in range(1000):
            answered = self.callbacks.answered
            for name, adapter in list(self.adapters.items()):  # a sweep may add one meanwhile
                if adapter.is_running:
                    self.finish(self.begin("settle", on=name))
            self.on_settled()
            if answered == self.callbacks.answered:
                return
        raise Mismatch("the port never comes to rest: it makes one callback after another")

    def wait_until(self, is_over: Callable[[], bool], seconds: float) -> bool:
        """Serves every adapter until `is_over()`. False if the time ran out."""
        deadline = time.monotonic() + seconds
        while not is_over():
            running = [adapter for adapter in self.adapters.values() if adapter.is_running]
            if not sum(map(self._deliver, running)) and not self.wait_for_bytes(running, deadline):
                return False
        return True

    def pause(self, seconds: float) -> None:
        """Lets time pass, and serves every adapter meanwhile."""
        self.wait_until(lambda: False, seconds)

    def _deliver(self, adapter: Adapter) -> bool:
        message = adapter.receive()
        if isinstance(message, Call):
            self.callbacks.receive(self.name_of(adapter), adapter, message)
        elif message and (pending := self._pending.pop((adapter, message.id), None)):
            pending.reply, pending.misfit = message, _misfit(message, pending.op)
            self._observer.replied(pending.seen, message, fits_schema=not pending.misfit)
            self._transcript.received(self.name_of(adapter), pending.op.name, message)
            if message.refused == UNSUPPORTED:
                details = {"the adapter says": visible(shorten(message.message))} if message.message else {}
                reason = f"the port needs an operation for {pending.op.name}, which its adapter calls unsupported"
                raise Skip(reason, details)
        return message is not None

    def close(self) -> None:
        """Leaves each lent adapter fit for another case, or else dead."""
        self.callbacks.mute()
        for name, adapter in self.adapters.items():
            if adapter.is_running and self._needs_reset:
                try:
                    self.request("reset", on=name)
                except CaseEnded:
                    adapter.kill()
            elif any(owner is adapter for owner, _ in self._pending):
                adapter.kill()
            if adapter not in self._lent:
                adapter.kill()


def _misfit(reply: Reply, declared: Operation) -> str | None:
    try:
        if reply.result is not None:
            msgspec.convert(reply.result, declared.result)
    except ValueError as error:
        return str(error)
    return None


def describe(reply: Reply | None) -> str:
    if reply is None:
        return "no reply before the adapter was killed"
    if reply.refused is not None:
        return f"the refusal {show_value(reply.refused)} ({show_value(reply.message or '')})"
    return f"the result {show_value(reply.result)}"


@cache
def signature(declared: Operation) -> tuple[dict[str, Any], list[str]]:
    """An operation's default arguments, and the names of those without one."""
    fields = msgspec.structs.fields(declared.args)
    defaults = {
        field.encode_name: field.default_factory() if callable(field.default_factory) else field.default
        for field in fields
        if not field.required
    }
    return msgspec.to_builtins(defaults), [field.encode_name for field in fields if field.required]
