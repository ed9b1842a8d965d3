"""What a handle asks the outside world to do. A `peer` is one of the connections that `Handle.accept` has made."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from muster.core.connection import Connection


class Write(Struct, frozen=True):
    """Writes a frame without waiting for it to be taken (SUP-3, SUP-18). A failure is not reported (SUP-35)."""

    peer: Connection
    frame: bytes


class Drain(Struct, frozen=True):
    """Hands the handle all that the worker has written so far, and then calls `then` with the time."""

    peer: Connection | None
    then: Callable[[int], None]


class Close(Struct, frozen=True):
    peer: Connection


class StopListening(Struct, frozen=True):
    """Closes the listener, and removes its socket and folder (SUP-27)."""


class Signal(Struct, frozen=True):
    """Signals the worker and all of its tools (SUP-26, SUP-37)."""

    name: Literal["SIGTERM", "SIGKILL"]


Effect = Write | Drain | Close | StopListening | Signal
