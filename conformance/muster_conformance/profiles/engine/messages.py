"""The requests and the callback of the engine profile."""

from typing import Any, Literal

from muster_conformance.adapters.protocol import Message, callback, request


@request("engine.open", keeps_state=True)
class Open(Message):
    """Makes the case's engine, which loads its table. It neither recovers nor starts a timer."""

    path: str | None
    dir: str
    pid: int
    now: int
    host: str = "host"
    prefix: str = "session-"
    agent: bool = True
    liveness: dict[str, Literal["alive", "dead", "unknown"]] = {}
    lock_timeout_ms: int | None = None
    mailbox_cap: int | None = None
    grace_ms: int | None = None
    max_retries: int | None = None
    logs: bool = False
    hold_outcomes: bool = False
    retry_ms: int | None = None


@request("engine.attach")
class Attach(Message):
    """Gives an agent to an engine that was opened without one."""


@request("engine.clock")
class Clock(Message):
    """Sets the present time. It stands still until it is set again."""

    now: int


class NewSession(Message):
    id: str


@request("engine.session", returns=NewSession)
class MakeSession(Message):
    """Makes a session that has no worker and no driver."""

    title: str | None = None
    workspace: str | None = None


class ToolView(Message):
    """`schema` is the JSON Schema of the tool's arguments."""

    name: str
    schema: dict[str, Any]


class ToolList(Message):
    tools: list[ToolView]


@request("engine.tools", returns=ToolList)
class ListTools(Message):
    """Lists the tools."""


class ToolResult(Message):
    """`output` is what the tool returned, whether or not that is `ok`."""

    output: dict[str, Any]


@request("engine.tool", returns=ToolResult)
class CallTool(Message):
    """Calls a tool as the host's agent would, with `input` exactly as it is."""

    name: str
    input: dict[str, Any] = {}


class OfSession(Message):
    session: str


class Mail(Message):
    content: str
    sender: str | None = None


class Drained(Message):
    messages: list[Mail]


@request("engine.poll", returns=Drained)
class Poll(OfSession):
    """Takes all of a session's queued messages."""


class Count(Message):
    count: int


@request("engine.pending", returns=Count)
class Pending(OfSession):
    """Counts them."""


@request("engine.purge")
class Purge(OfSession):
    """Drops them."""


class Received(Message):
    message: Mail | None = None


@request("engine.recv", returns=Received)
class Receive(OfSession):
    """Waits for one message. The wait is called `name`."""

    name: str = ""


@request("engine.abort")
class Abort(Message):
    """Aborts the wait of that name, which may have ended already."""

    name: str


@request("engine.stop_driver")
class StopDriver(OfSession):
    """Stops a session's driver."""


@request("engine.release_session")
class ReleaseSession(OfSession):
    """Releases one session."""


@request("engine.shutdown")
class Shutdown(Message):
    """Shuts the engine down."""


@request("engine.release")
class Release(Message):
    """Releases the engine. The adapter keeps its tools, and can still call them."""


@request("engine.tick")
class Tick(Message):
    """Runs one round of the watchdog."""


@request("engine.watch")
class Watch(Message):
    """Starts the watchdog's own timer, on the real clock."""

    interval_ms: int


class Recovered(Message):
    """`audited` has the wid of each `worker_recovered` line that tells of a verdict."""

    audited: list[str]


@request("engine.recover", returns=Recovered)
class Recover(Message):
    """Does what the host does at start-up, with `CELESTEA_WORKER_RECOVER` set to `switch`, or unset."""

    switch: str | None = "1"


class TurnResult(Message):
    """`reply` is the turn's last answer, or null if it gave none. An `error` means that the turn threw."""

    reply: str | None = None


@callback("engine.turn", returns=TurnResult)
class Turn(OfSession):
    """Runs one turn of a session."""

    text: str
