"""The messages that pass between a supervisor and a worker.

Each class is one type of FRM-17. Tests hold them to spec/grammar/frame.lark, type by type and key by key.
"""

from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from muster.core.refusal import Code, Refusal

VERSION = 1

Id = Annotated[str, Meta(min_length=1)]


class Closed(Struct, forbid_unknown_fields=True, gc=False):
    """An object with exactly the declared keys. JSON holds no cycles, so the collector need not track it."""


class Text(Closed):
    text: str


class Target(Closed):
    target_request_id: Id


class Answer(Target):
    approval_id: Id


class Feedback(Answer):
    feedback: str


class Token(Closed):
    token: Id


class Display(Closed):
    kind: Id
    data: Any


class Approval(Closed):
    approval_id: Id
    plan: str


class Reply(Closed):
    reply: str


class Error(Closed):
    error: str


class Envelope(Closed, tag_field="type"):
    """The six keys of every message (FRM-14). The class itself stands for `type`."""

    version: Literal[1]
    worker_id: Id
    request_id: Id | None
    seq: Annotated[int, Meta(ge=0)]
    payload: Any


class RunTurn(Envelope, tag="run_turn"):
    request_id: Id
    payload: Text


class CancelTurn(Envelope, tag="cancel_turn"):
    request_id: Id
    payload: Target


class Approve(Envelope, tag="approve"):
    request_id: Id
    payload: Answer


class Reject(Envelope, tag="reject"):
    request_id: Id
    payload: Feedback


class Shutdown(Envelope, tag="shutdown"):
    request_id: None
    payload: Closed


class Ready(Envelope, tag="ready"):
    request_id: None
    payload: Token


class Heartbeat(Envelope, tag="heartbeat"):
    request_id: None
    payload: Closed


class Event(Envelope, tag="event"):
    request_id: Id
    payload: Display


class ApprovalRequest(Envelope, tag="approval_request"):
    request_id: Id
    payload: Approval


class TurnCompleted(Envelope, tag="turn_completed"):
    request_id: Id
    payload: Reply


class TurnFailed(Envelope, tag="turn_failed"):
    request_id: Id
    payload: Error


class TurnCancelled(Envelope, tag="turn_cancelled"):
    request_id: Id
    payload: Closed


class Stopped(Envelope, tag="stopped"):
    request_id: None
    payload: Closed


Down = RunTurn | CancelTurn | Approve | Reject | Shutdown
Up = Ready | Heartbeat | Event | ApprovalRequest | TurnCompleted | TurnFailed | TurnCancelled | Stopped
Message = Down | Up


def type_name(kind: type[Envelope]) -> str:
    return str(kind.__struct_config__.tag)


TYPES: dict[str, type[Message]] = {type_name(kind): kind for kind in get_args(Message)}


def validate(value: Any) -> Message:
    """Gives the message that a JSON value is, or refuses it (FRM-11) for the outermost part that is wrong.

    The decoder reads a sound frame straight into `Message`, and comes here only to say why it refused one.
    """
    if not isinstance(value, dict) or type(value.get("version")) is not int:
        raise Refusal(Code.INVALID_MESSAGE, "a message is an object with an integer version")
    if value["version"] != VERSION:  # FRM-15
        raise Refusal(Code.WRONG_VERSION, f"the message is not of version {VERSION}")
    if not isinstance(name := value.get("type"), str):
        raise Refusal(Code.INVALID_MESSAGE, "a message has a string as its type")
    if name not in TYPES:  # FRM-16
        raise Refusal(Code.UNKNOWN_TYPE, f"no message has the type {name[:40]!r}")
    try:
        return msgspec.convert(value, TYPES[name])
    except msgspec.ValidationError as error:
        is_in_payload = str(error).rpartition(" - at ")[2].startswith("`$.payload")
        raise Refusal(
            Code.INVALID_PAYLOAD if is_in_payload else Code.INVALID_MESSAGE, f"{name}: {error!s:.200}"
        ) from None
