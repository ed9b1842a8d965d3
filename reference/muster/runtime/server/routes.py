"""The routes that a server adds to the dispatcher's, as data that its clients share."""

from typing import Annotated, Literal

import msgspec

from muster.core.dispatcher import messages as m
from muster.core.dispatcher.api import Route


class Spawn(m.SpawnByRoute, frozen=True, forbid_unknown_fields=True):
    """A misspelt field would start the worker in another way than was meant, so none is ignored."""


class Listing(m.Arguments, frozen=True):
    archived: Literal["true", "false"] = "false"


class Waiting(msgspec.Struct, frozen=True, rename="camel"):
    wid: str
    approval_id: str
    plan: str


class Workers(m.Answer, frozen=True, kw_only=True):
    """`approvals` are those that this server's own workers wait for."""

    workers: list[m.Listed]
    approvals: list[Waiting]


class OneWorker(m.Arguments, frozen=True, forbid_unknown_fields=True):
    wid: str


class Mail(OneWorker, frozen=True):
    text: str


class PlanAnswer(OneWorker, frozen=True):
    approval_id: str
    feedback: str = ""


class Cancelled(m.Answer, frozen=True, kw_only=True):
    """`outcome` is how the present turn ended, and `dropped` counts the queued turns that will not run."""

    outcome: str
    dropped: int


class AnyWorker(m.Arguments, frozen=True):
    wid: str | None = None


class Receipts(m.Answer, frozen=True, kw_only=True):
    receipts: list[str]


class OutputFrom(OneWorker, frozen=True):
    offset: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,15}\Z")] = "0"


class Output(m.Answer, frozen=True, kw_only=True):
    """`offset` is where to go on reading. `busy` says that a turn is under way, or more text is ready."""

    text: str
    offset: int
    busy: bool


SPAWN = Route("POST", "/spawn", "Starts a worker.", Spawn, m.Spawned)
WORKERS = Route("GET", "/workers", "Lists the workers, and the approvals that they wait for.", Listing, Workers)
DELETE = Route("POST", "/delete", "Ends a worker, and removes its session.", m.Delete, m.Deleted)
MESSAGE = Route("POST", "/message", "Gives a worker one more turn.", Mail, m.Answer)
APPROVE = Route("POST", "/approve", "Approves a plan.", PlanAnswer, m.Answer)
REJECT = Route("POST", "/reject", "Rejects a plan, with feedback.", PlanAnswer, m.Answer)
CANCEL = Route("POST", "/cancel", "Stops a worker, and drops its queued turns.", OneWorker, Cancelled)
RECEIPTS = Route("GET", "/receipts", "Reads the receipts, or one worker's.", AnyWorker, Receipts)
OUTPUT = Route("GET", "/output", "Reads what a worker has printed.", OutputFrom, Output)
