"""The requests and callbacks of the dispatcher profile."""

from typing import Any, ClassVar, Literal

from msgspec import field

from muster.core.dispatcher.sessions import Preset, PresetOutcome, Session
from muster_conformance.adapters.protocol import Message, callback, request

BOSS = "session-boss"
NOT_DEAD: dict[str, Any] = {"9000003": "alive", "9000004": "unknown"}


class _Camel(Message, rename="camel", omit_defaults=True):
    """The host's calls keep the spelling that hosts use."""


# Requests


@request("dispatcher.open", keeps_state=True)
class Open(Message):
    """Starts a dispatcher with `dir` as `workerBase`, and these `settings`. `liveness` gives the answer for each pid
    in it; others are really probed. With `real_timer`, the patrol's timer runs in real time.
    """

    dir: str
    pid: int
    now: int
    settings: dict[str, Any] = {}
    liveness: dict[str, Literal["alive", "dead", "unknown"]] = field(default_factory=NOT_DEAD.copy)
    real_timer: bool = False


class InForce(Message):
    """All that are now in force."""

    settings: dict[str, Any]


@request("dispatcher.configure", returns=InForce)
class Configure(Message):
    """Changes some settings, or none."""

    settings: dict[str, Any] = {}


@request("dispatcher.advance")
class Advance(Message):
    """Moves the clock on, and fires the timer if that makes it due. It does not wait for the round."""

    ms: int


@request("dispatcher.patrol")
class Patrol(Message):
    """Does what the timer would, even if `watch.enabled` is false. Replies when that round is over, or dropped."""


class ToolAnswer(Message):
    """And the other fields of the tool's answer."""

    has_more_fields: ClassVar[bool] = True

    ok: bool


class ToolCall(Message):
    arguments: dict[str, Any] = {}
    caller: str | None = BOSS


@request("dispatcher.spawn_worker", returns=ToolAnswer)
class SpawnWorker(ToolCall):
    """Invokes that tool."""


@request("dispatcher.list_workers", returns=ToolAnswer)
class ListWorkers(ToolCall):
    """Invokes that tool."""


@request("dispatcher.report_usage", returns=ToolAnswer)
class ReportUsage(ToolCall):
    """Invokes that tool."""


@request("dispatcher.delete_worker", returns=ToolAnswer)
class DeleteWorker(ToolCall):
    """Invokes that tool."""


class Listening(Message):
    port: int


@request("dispatcher.listen", returns=Listening)
class Listen(Message):
    """Serves the routes on a free port, until `reset`. The address is the port's default, or else 127.0.0.1."""


# Callbacks: the session host


class WorkspaceId(_Camel):
    workspace_id: str


@callback("dispatcher.workspace", returns=WorkspaceId)
class Workspace(_Camel):
    """Finds or creates the workspace at `path`."""

    path: str


class Created(_Camel):
    session_id: str
    agent_preset: str | None = None


@callback("dispatcher.create", returns=Created)
class Create(_Camel):
    """Creates a blank session."""

    workspace_id: str | None = None
    cwd: str | None = None
    agent_preset: str | None = None


class OfSession(_Camel):
    session_id: str


@callback("dispatcher.rename")
class Rename(OfSession):
    """Sets a session's title."""

    title: str


@callback("dispatcher.selectModel")
class SelectModel(OfSession):
    """Sets a session's model."""

    provider: str
    model: str
    reasoning_effort: str | None = None


class Prompted(_Camel):
    accepted: bool | None = None
    reason: str | None = None


@callback("dispatcher.prompt", returns=Prompted)
class Prompt(OfSession):
    """Queues a turn."""

    text: str
    mode: str


class SessionList(Message):
    items: list[Session]
    partial: bool = False


@callback("dispatcher.sessions", returns=SessionList)
class Sessions(_Camel):
    """Lists every session. Cases also answer with results that do not fit this shape."""


@callback("dispatcher.archive")
class Archive(OfSession):
    """Hides a session. It stays in the list."""


class PresetList(Message):
    presets: list[Preset]


@callback("dispatcher.presets", returns=PresetList)
class Presets(_Camel):
    """Lists the presets."""


class Selection(_Camel):
    outcome: PresetOutcome
    detail: str | None = None


@callback("dispatcher.selectPreset", returns=Selection)
class SelectPreset(OfSession):
    """Changes a session's preset, if it can."""

    agent_preset: str


class Cancelled(_Camel):
    idle: bool


@callback("dispatcher.cancel", returns=Cancelled)
class Cancel(OfSession):
    """Stops a session's turn, and waits up to `waitMs` for it to be idle."""

    kind: str
    keep_inbox: bool
    wait_ms: int


class Located(_Camel):
    """`logs` has the absolute path of each session's log, by id."""

    root: str
    logs: dict[str, str]


@callback("dispatcher.locate", returns=Located)
class Locate(_Camel):
    """Says where the host keeps its sessions."""


class Detached(_Camel):
    detached: int


@callback("dispatcher.detach", returns=Detached)
class Detach(OfSession):
    """Takes a session out of every workspace that lists it, and counts them."""


@callback("dispatcher.dropCache")
class DropCache(OfSession):
    """Forgets what the host has cached of a session."""
