"""What a server's tools and routes take, and what they answer, beyond the dispatcher's own."""

from typing import Annotated, Literal

import msgspec

from muster.core.dispatcher import messages as m

MAX_WIDS = 1000

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1_000_000)]
Digits = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,15}(?![\s\S])")]
"""A number in a query, where everything is text."""
Wids = Annotated[list[Annotated[str, msgspec.Meta(min_length=1)]], msgspec.Meta(min_length=1, max_length=MAX_WIDS)]

LiveState = Literal["queued", "starting", "in-turn", "waiting-for-approval", "idle", "gone", "unknown"]
"""What a worker is doing now. It is `unknown` to any server but the one that has it."""

AT_WORK: tuple[LiveState, ...] = "queued", "starting", "in-turn", "waiting-for-approval"


class _Exact(m.Arguments, frozen=True, forbid_unknown_fields=True):
    """A misspelt field would have the server do something other than was meant, so none is ignored."""


# Starting


class SpawnWorker(m.Spawn, frozen=True, forbid_unknown_fields=True):
    brief: str


class SpawnOrWait(m.SpawnByRoute, frozen=True, forbid_unknown_fields=True):
    """At the cap, the request waits for a place for `waitSeconds`, and is then refused."""

    wait_seconds: Seconds = 0


class Retry(_Exact, frozen=True):
    wid: str
    wait_seconds: Seconds = 0


class Started(m.Spawned, frozen=True, kw_only=True):
    wid: str
    state: LiveState


# Looking


class Plan(msgspec.Struct, frozen=True, rename="camel"):
    """A plan that waits for approval."""

    wid: str
    approval_id: str
    plan: str


class FollowUp(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a worker's last turn ended, if that was for a message. It has failed if it has a `reason`."""

    outcome: str
    reason: str | None = None
    reply: str = ""


class Entry(m.Listed, frozen=True, gc=False):
    """One worker in a list. `parent` is the wid of the worker that spawned it."""

    state: LiveState
    parent: str | None = None


class Details(Entry, frozen=True, omit_defaults=True):
    """All that is known of one worker. `report` is the path of a file that has the whole `reply`."""

    reason: str | None = None
    reply: str | None = None
    report: str | None = None
    approval: Plan | None = None
    queued_turns: int = 0
    follow_up: FollowUp | None = None


class OneWorker(_Exact, frozen=True):
    wid: str


class AnyWorker(_Exact, frozen=True):
    wid: str | None = None


class Listing(m.Arguments, frozen=True):
    archived: Literal["true", "false"] = "false"
    all: Literal["true", "false"] = "false"


class WorkersAndPlans(m.Answer, frozen=True, kw_only=True):
    """`approvals` are those that this server's own workers wait for."""

    workers: list[Entry]
    approvals: list[Plan]


class ListWorkers(m.ListWorkers, frozen=True, forbid_unknown_fields=True):
    limit: Annotated[int, msgspec.Meta(ge=1)] = 100


class WorkerList(m.Answer, frozen=True, kw_only=True):
    """`count` includes the workers that are past the limit. `domain` is the caller's session, if it has one."""

    domain: str | None
    all: bool
    count: int
    workers: list[Entry]


class Status(m.Answer, frozen=True, kw_only=True):
    total: int
    by_status: dict[str, int]
    by_state: dict[LiveState, int]
    workers: list[Details]


class UsageOf(m.Target, frozen=True, forbid_unknown_fields=True):
    pass


class Report(m.Answer, frozen=True, kw_only=True):
    """`text` is the whole file at `path`, and `reply` the part of it that the worker answered."""

    wid: str
    status: str
    path: str
    text: str
    reply: str


class ReceiptsOf(m.Arguments, frozen=True):
    wid: str | None = None


class Receipts(m.Answer, frozen=True, kw_only=True):
    receipts: list[str]


class OutputFrom(OneWorker, frozen=True):
    """While there is no text past `offset`, the request waits for some for `waitSeconds`."""

    offset: Digits = "0"
    wait_seconds: Digits = "0"


class Output(m.Answer, frozen=True, kw_only=True):
    """`offset` is where to go on reading. `busy` says that a turn is under way, or more text is ready."""

    text: str
    offset: int
    busy: bool


class EventsFrom(AnyWorker, frozen=True):
    """`after` is the id of the last event that the client has. The header Last-Event-ID wins over it."""

    after: Digits = "0"


# Waiting


class Wait(_Exact, frozen=True):
    wids: Wids
    timeout_seconds: Seconds = 50  # most hosts give a tool a minute


class Waited(m.Answer, frozen=True, kw_only=True):
    """`unfinished` has the wids that are still at work, and is empty unless the wait has `timedOut`."""

    all_done: bool
    timed_out: bool
    unfinished: list[str]
    workers: list[Details]


class Watch(_Exact, frozen=True):
    """Waits until one of `wids` has finished, or has a plan whose id is not among `approvalIds`."""

    wids: Wids
    approval_ids: list[str] = []
    wait_seconds: Seconds = 0


class Progress(m.Answer, frozen=True, kw_only=True):
    unfinished: list[str]
    approvals: list[Plan]


# Steering


class Mail(OneWorker, frozen=True):
    text: str


class SendMessage(_Exact, frozen=True):
    target: str
    content: str


class Sent(m.Answer, frozen=True, kw_only=True):
    wid: str
    session_id: str
    state: LiveState


class PlanAnswer(OneWorker, frozen=True):
    approval_id: str
    feedback: str = ""


class Stop(OneWorker, frozen=True):
    reason: Annotated[str, msgspec.Meta(max_length=1000)] | None = None


class Cancelled(m.Answer, frozen=True, kw_only=True):
    """`outcome` is how the present turn ended, and `dropped` counts the queued turns that will not run.

    `descendants` has the wids of the workers under this one that were stopped with it.
    """

    outcome: str
    dropped: int
    descendants: list[str]


class DeleteWorker(m.Delete, frozen=True, forbid_unknown_fields=True):
    pass
