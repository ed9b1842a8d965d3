"""The requests of the supervisor profile."""

from typing import Any, Literal

from muster_conformance.adapters.protocol import Message, request


class Command(Message):
    command: list[str]


@request("supervisor.agent", returns=Command)
class Agent(Message):
    """Gives the command that runs the port's test agent. Its paths hold wherever the adapter's do."""


@request("supervisor.open", keeps_state=True)
class Open(Message):
    """Makes the case's one supervisor, which puts its sockets beneath `folder`. A time that is null is the port's
    own. With `manual`, time passes only by `supervisor.advance`.
    """

    folder: str
    manual: bool = False
    start_ms: int | None = None
    heartbeat_ms: int | None = None
    lost_ms: int | None = None
    stage_ms: int | None = None


@request("supervisor.advance")
class Advance(Message):
    """Settles, then moves the clock on by `ms`. Each timer on the way fires at its own time, and the port settles
    again.
    """

    ms: int


class ToWorker(Message):
    worker: str = "W1"


@request("supervisor.start")
class Start(ToWorker, kw_only=True):
    """Starts `command` as a worker, and is answered when that is ready, or has been cleaned up. The other requests
    know it as `worker` from the moment that this one is read.
    """

    command: list[str]
    trust: Any = None


class Begun(Message):
    request_id: str


@request("supervisor.run", returns=Begun)
class Run(ToWorker, kw_only=True):
    """Begins a turn, and does not wait for its end."""

    text: str


@request("supervisor.approve")
class Approve(ToWorker, kw_only=True):
    """Approves a plan."""

    request_id: str
    approval_id: str


@request("supervisor.reject")
class Reject(Approve, kw_only=True):
    """Rejects a plan."""

    feedback: str = ""


@request("supervisor.cancel")
class Cancel(ToWorker, kw_only=True):
    """Cancels a turn, and is answered when the port's cancel returns."""

    request_id: str | None


@request("supervisor.shutdown")
class Shutdown(ToWorker):
    """Shuts a worker down, and is answered when the port's shutdown returns."""


class Ended(Message):
    """`text` is the reply or the error."""

    request_id: str
    outcome: Literal["completed", "failed", "cancelled", "lost"]
    text: str | None = None


class Standing(Message):
    """`ended` has each outcome that the port has reported, in order. `reason` and what follows it are looked at only in
    a final state. A `signal` is a name, such as `SIGKILL`.
    """

    state: str
    ended: list[Ended]
    approval_id: str | None = None
    plan: str | None = None
    reason: str | None = None
    exit_code: int | None = None
    signal: str | None = None
    forced: bool | None = None


@request("supervisor.status", returns=Standing)
class Status(ToWorker):
    """Looks at a handle, final or not."""


@request("supervisor.watch")
class Watch(ToWorker, kw_only=True):
    """Opens a view that holds `size` events, or the port's own number. Nothing reads it until `supervisor.read`."""

    view: str
    size: int | None = None


class Shown(Message):
    kind: str
    data: Any = None


class Seen(Message):
    """`dropped` counts from when the view was opened."""

    events: list[Shown]
    dropped: int | None = None


@request("supervisor.read", returns=Seen)
class Read(Message):
    """Takes the events that a view holds, without waiting for more."""

    view: str


@request("supervisor.unwatch")
class Unwatch(Message):
    """Closes a view."""

    view: str
