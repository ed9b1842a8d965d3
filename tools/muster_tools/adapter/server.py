"""Reads requests, and hands each to the function that a profile's module has registered for it."""

import asyncio
import json
import os
import sys
import traceback
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from importlib import import_module
from itertools import count
from typing import Any, TypeVar

import msgspec

from muster.core import spec
from muster.core.refusal import Refusal
from muster.runtime.background import start_task
from muster_conformance.adapters import protocol
from muster_conformance.adapters.protocol import Greeting, Hello, Message, Nothing, Reset, Settle
from muster_tools.adapter.declared import DECLARED

A = TypeVar("A", bound=Message)
R = TypeVar("R", bound=Message)
T = TypeVar("T")
Handler = Callable[[A], Message | Awaitable[Message | None] | None]

_HANDLERS: dict[type[Message], Handler[Any]] = {}


def handles(*requests: type[A]) -> Callable[[Handler[A]], None]:
    """Registers the handler of these requests. A coroutine runs beside later requests; a plain function does not."""

    def register(handler: Handler[A]) -> None:
        _HANDLERS.update(dict.fromkeys(requests, handler))

    return register


class CallFailed(Exception):
    """The suite answered a callback with an error."""


class Suite:
    """The other end of the conversation, and whatever the present case has made."""

    def __init__(self) -> None:
        self.on_reset = AsyncExitStack()
        self.on_settle: list[Callable[[], Awaitable[None]]] = []
        self.parts: dict[Callable[[], Any], Any] = {}
        self.tasks: set[asyncio.Task[None]] = set()
        self.answers: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._numbers = count(1)

    def part(self, kind: Callable[[], T]) -> T:
        """Gives the present case's one instance of `kind`, which is made at the first call."""
        if kind not in self.parts:
            self.parts[kind] = kind()
        part: T = self.parts[kind]
        return part

    async def call(self, args: Message, returns: type[R]) -> R:
        number = next(self._numbers)
        self.answers[number] = asyncio.get_running_loop().create_future()
        _send({"call": number, "op": protocol.operation_for(type(args)).name, "args": msgspec.to_builtins(args)})
        try:
            answer = await self.answers[number]
        finally:
            del self.answers[number]
        if "error" in answer:
            raise CallFailed(answer["error"])
        return msgspec.convert(answer["result"], returns)


suite = Suite()


@handles(Hello)
def _hello(_: Hello) -> Greeting:
    return Greeting(
        protocol=protocol.VERSION,
        spec=spec.version(),
        name="muster reference",
        pid=os.getpid(),
        profiles=list(DECLARED),
        capabilities=sorted({name for declared in DECLARED.values() for name in declared["capabilities"]}),
        extensions=sorted({name for declared in DECLARED.values() for name in declared["extensions"]}),
    )


@handles(Settle)
async def _settle(_: Settle) -> None:
    for settle in suite.on_settle:
        await settle()


@handles(Reset)
async def _reset(_: Reset) -> None:
    unanswered = suite.tasks - {asyncio.current_task()}
    for task in unanswered:
        task.cancel()
    await asyncio.gather(*unanswered, return_exceptions=True)
    suite.on_settle.clear()
    suite.parts.clear()
    await suite.on_reset.aclose()


def _send(message: dict[str, Any]) -> None:
    sys.stdout.write(json.dumps(message) + "\n")
    sys.stdout.flush()


def _receive(message: dict[str, Any]) -> None:
    if "call" not in message:
        start_task(_answer(message), suite.tasks)
    elif (waiter := suite.answers.get(message["call"])) and not waiter.done():
        waiter.set_result(message)


async def _answer(request: dict[str, Any]) -> None:
    try:
        declared = protocol.operation(request["op"])
        if declared is None:
            raise LookupError(f"no such request: {request['op']}")
        if declared.args not in _HANDLERS:
            import_module(f"muster_tools.adapter.{declared.name.partition('.')[0]}")
        result = _HANDLERS[declared.args](msgspec.convert(request["args"], declared.args))
        if isinstance(result, Awaitable):
            result = await result
        reply = {"result": msgspec.to_builtins(result or Nothing())}
    except Refusal as refusal:
        reply = {"refused": refusal.code, "message": str(refusal)}
    except Exception:
        reply = {"error": traceback.format_exc()}
    _send({"id": request["id"], **reply})


async def _serve() -> None:
    reader = asyncio.StreamReader(limit=1 << 28)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    while line := await reader.readline():
        _receive(json.loads(line))
    await asyncio.sleep(0)  # requests that came with the end of input are still answered
    await suite.on_reset.aclose()


def serve() -> None:
    asyncio.run(_serve())
