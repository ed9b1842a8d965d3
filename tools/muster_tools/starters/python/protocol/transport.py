"""Speaks the protocol of `muster spec adapter`. Written by `muster init`: do not edit.

The request `registry.read` goes to the function `registry_read` of that profile's module, with the arguments that the
function names. Requests begin in the order in which they arrive, on one event loop, and none waits for another.
"""

import asyncio
import inspect
import itertools
import json
import math
import os
import selectors
import sys
import threading
import traceback
from base64 import b64decode, b64encode
from collections.abc import Coroutine, Mapping
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")


class Refusal(Exception):
    """Raise this to decline on purpose, with a code from the spec: `raise Refusal("wid-taken")`."""

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(message or code)
        self.code = code


class NotWritten(Exception):
    """What a stub raises until it is filled in."""


class CallFailed(Exception):
    """The suite has answered a callback with an error."""


class _Wire:
    """Takes standard input and output for the protocol. The port and its children get nothing, and standard error."""

    def __init__(self) -> None:
        self.input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        self.call_numbers = itertools.count(1)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def send(self, **message: Any) -> None:
        self._output.write(json.dumps(message, allow_nan=False, default=_as_base64).encode() + b"\n")
        self._output.flush()


class _Case:
    """The callbacks of one case. Once it has ended, work that is left over can no longer reach the suite."""

    def __init__(self, wire: _Wire, loop: asyncio.AbstractEventLoop) -> None:
        self.wire, self.loop, self.has_ended = wire, loop, False
        self.unanswered: dict[int, asyncio.Future[dict[str, Any]]] = {}


class Suite:
    """The suite, as one case sees it. Each profile's `Callbacks` adds a typed method for each callback."""

    def __init__(self, case: _Case) -> None:
        self._case = case

    async def call(self, op: str, **args: Any) -> dict[str, Any]:
        case = self._case
        if case.has_ended:
            raise asyncio.CancelledError
        number = next(case.wire.call_numbers)
        case.unanswered[number] = answered = case.loop.create_future()
        case.wire.send(call=number, op=op, args={key: value for key, value in args.items() if value is not None})
        answer = await answered
        if answer.get("error") is not None:
            raise CallFailed(answer["error"])
        return answer.get("result") or {}

    def wait(self, callback: Coroutine[Any, Any, T]) -> T:
        """Makes a callback from one of the port's own threads: `suite.wait(suite.turn(session=…, text=…))`."""
        return asyncio.run_coroutine_threadsafe(callback, self._case.loop).result()


class _IdleSelector(selectors.DefaultSelector):
    """Tells when the event loop has nothing to run or read, which is when it would block."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: list[asyncio.Event] = []

    async def until_idle(self) -> None:
        self._waiting.append(idle := asyncio.Event())
        await idle.wait()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0 or not self._waiting:
            return super().select(timeout)
        if not (events := super().select(0)):
            self._waiting.pop().set()
        return events


class _Server:
    def __init__(self, profiles: Mapping[str, str], **port: str) -> None:
        self._port, self._wire, self._selector = port, _Wire(), _IdleSelector()
        self.loop = asyncio.SelectorEventLoop(self._selector)
        asyncio.set_event_loop(self.loop)
        self._modules = {profile: import_module(module) for profile, module in profiles.items()}
        self._messages = {profile: import_module(f"protocol.{profile}") for profile in profiles}
        self._case = _Case(self._wire, self.loop)
        self._open: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        ended = asyncio.Event()

        def read() -> None:
            try:
                for line in self._wire.input:
                    self.loop.call_soon_threadsafe(self._receive, json.loads(line))
            finally:
                self.loop.call_soon_threadsafe(ended.set)

        threading.Thread(target=read, daemon=True).start()
        await ended.wait()
        await self._reset()

    def _receive(self, message: dict[str, Any]) -> None:
        if "call" not in message:
            self._open.add(task := self.loop.create_task(self._reply(message["id"], message["op"], message["args"])))
            task.add_done_callback(self._open.discard)
        elif (answered := self._case.unanswered.pop(message["call"], None)) and not answered.done():
            answered.set_result(message)

    async def _reply(self, number: int, op: str, args: dict[str, Any]) -> None:
        own = {"hello": self._hello, "settle": self._settle, "reset": self._reset}.get(op)
        try:
            result = await _awaited(own() if own else self._handle(op, args))
            self._wire.send(id=number, result={} if result is None else result)
        except Refusal as refusal:
            self._wire.send(id=number, refused=refusal.code, message=str(refusal))
        except NotWritten as stub:
            self._wire.send(id=number, error=f"not written yet: fill in {stub}")
        except Exception:
            self._wire.send(id=number, error=traceback.format_exc())

    def _handle(self, op: str, args: dict[str, Any]) -> Any:
        profile, function = op.partition(".")[0], op.replace(".", "_")
        if not (handler := getattr(self._modules.get(profile), function, None)):
            raise NotWritten(f"{function}, which no module of adapter.py has")
        messages = self._messages[profile]
        if op == "frames.encode":
            args = _with_nan(args)
        args |= {key: b64decode(args[key]) for key in messages.BYTES.get(op, ())}
        args["suite"] = messages.Callbacks(self._case)
        return handler(**{key: args[key] for key in inspect.signature(handler).parameters if key in args})

    def _hello(self) -> dict[str, Any]:
        declared = {
            kind: sorted({name for module in self._modules.values() for name in getattr(module, kind.upper(), ())})
            for kind in ("capabilities", "extensions")
        }
        return {"protocol": 1, **self._port, "pid": os.getpid(), "profiles": list(self._modules), **declared}

    async def _settle(self) -> None:
        # Quiet twice in a row, since a thread may hand work to the loop just as it finishes.
        quiet_times = 0
        while quiet_times < 2:
            await self._selector.until_idle()
            quiet_times += 1
            if any(await self._call_each("busy")):
                quiet_times = 0
                await asyncio.sleep(0.001)

    async def _reset(self) -> None:
        ended, self._case = self._case, _Case(self._wire, self.loop)
        ended.has_ended = True
        for answered in ended.unanswered.values():
            answered.cancel()
        await self._call_each("reset")
        for task in self._open - {asyncio.current_task()}:
            task.cancel()

    async def _call_each(self, hook: str) -> list[Any]:
        modules = reversed(self._modules.values())
        return [await _awaited(getattr(module, hook)()) for module in modules if hasattr(module, hook)]


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _as_base64(value: object) -> str:
    if not isinstance(value, bytes | bytearray):
        raise TypeError(f"a result cannot hold a {type(value).__name__}; give JSON's own types, or bytes")
    return b64encode(value).decode()


def _with_nan(value: Any) -> Any:
    """JSON has no NaN, so the suite spells it "$NaN" in the one place where it may stand."""
    if isinstance(value, dict):
        return {key: _with_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_nan(item) for item in value]
    return math.nan if value == "$NaN" else value


def serve(profiles: Mapping[str, str], name: str, spec: str) -> None:
    """Answers requests until the input ends. `profiles` names the module that answers for each profile, and `spec` is
    the version of the spec that the port claims.
    """
    server = _Server(profiles, name=name, spec=spec)
    server.loop.run_until_complete(server.run())
    os._exit(0)  # a thread that the port has left behind must not keep the adapter alive
