"""The messages of the adapter protocol. One declaration gives validation, JSON Schema and the spec's tables."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from muster_conformance import profiles

VERSION = 1

# The codes that belong to the protocol, and to no rule of a port's.
IGNORED = "ignored"
UNSAVED = "unsaved"
UNSUPPORTED = "unsupported"
_STANDS_FOR = {UNSAVED: {"lock-timeout", "lock-lost", "io-error"}}


def is_refusal_among(code: str | None, expected: Collection[str]) -> bool:
    """Whether a reply's code is one of those expected, or is accepted in place of one."""
    return code in expected or not _STANDS_FOR.get(code or "", set()).isdisjoint(expected)


class Message(Struct, kw_only=True):
    pass


class Nothing(Message):
    """There is nothing to tell."""


class Operation(NamedTuple):
    name: str
    args: type[Message]
    result: type[Message]
    is_callback: bool
    keeps_state: bool


M = TypeVar("M", bound=type[Message])
_OPERATIONS: dict[str, Operation] = {}


def request(name: str, returns: type[Message] = Nothing, keeps_state: bool = False) -> Callable[[M], M]:
    """Declares what the suite may ask. A case that sends one with `keeps_state` ends with `reset`."""
    return _declare(name, returns, False, keeps_state)


def callback(name: str, returns: type[Message] = Nothing) -> Callable[[M], M]:
    """Declares what an adapter may ask of the suite."""
    return _declare(name, returns, True, False)


def _declare(name: str, returns: type[Message], is_callback: bool, keeps_state: bool) -> Callable[[M], M]:
    def register(args: M) -> M:
        _OPERATIONS[name] = Operation(name, args, returns, is_callback, keeps_state)
        return args

    return register


def operation(name: str) -> Operation | None:
    if name not in _OPERATIONS:
        profiles.load(name.partition(".")[0], "messages")
    return _OPERATIONS.get(name)


def operation_for(args: type[Message]) -> Operation:
    return next(declared for declared in _OPERATIONS.values() if declared.args is args)


def operations_of(profile: str) -> list[Operation]:
    """A profile's operations, or with "" those of the protocol itself."""
    profiles.load(profile, "messages")
    return [declared for name, declared in _OPERATIONS.items() if name.rpartition(".")[0] == profile]


class Request(Message):
    """From the suite."""

    id: int
    op: str
    args: dict[str, Any]


class Reply(Message, omit_defaults=True):
    """From the adapter, with exactly one of `result`, `refused` and `error`."""

    id: int
    result: dict[str, Any] | None = None
    refused: str | None = None
    message: str | None = None
    error: str | None = None


class Call(Message):
    """From the adapter: a callback."""

    call: int
    op: str
    args: dict[str, Any]


class Answer(Message, omit_defaults=True):
    """From the suite, with either `result` or `error`."""

    call: int
    result: dict[str, Any] | None = None
    error: str | None = None


class Greeting(Message):
    protocol: int
    name: str
    pid: int
    profiles: list[str]
    capabilities: list[str] = []
    extensions: list[str] = []
    spec: str | None = None

    def declares(self, name: str) -> bool:
        return name in self.capabilities or name in self.extensions


@request("hello", returns=Greeting)
class Hello(Message):
    """Opens the conversation."""

    protocol: int = VERSION


@request("settle")
class Settle(Message):
    """Answered once the port has no work in flight."""


@request("reset")
class Reset(Message):
    """Discards all that the case made."""
