"""The arguments of the engine's tools. One declaration gives their validation and their JSON Schema."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from muster.core.refusal import Code, Refusal
from muster.core.registry.text import is_blank, well_formed

Name = Annotated[str, Meta(max_length=4096)]
Text = Annotated[str, Meta(max_length=1_000_000)]


class Arguments(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Spawn(Arguments, frozen=True):
    """Starts a worker on a task, in a session of its own, and returns at once."""

    wid: Annotated[Name, Meta(description="A name never used before: up to 64 ASCII letters, digits, '_' or '-'.")]
    brief: Annotated[Text, Meta(description="The task. The worker sees nothing else of this conversation.")]
    title: Annotated[Name | None, Meta(description="A short name for people.")] = None
    report_to: Annotated[Name | None, Meta(description="The id of the session that gets the receipt.")] = None
    workspace: Annotated[Name | None, Meta(description="Where the worker works.")] = None
    provider: Name | None = None
    model: Name | None = None
    reasoning_effort: Name | None = None


class Send(Arguments, frozen=True):
    """Sends a message to a session. A worker takes it as its next turn."""

    target: Annotated[Name, Meta(description="The session's id, title or workspace.")]
    content: Text


class Status(Arguments, frozen=True):
    """Counts and lists this engine's workers, or shows one of them."""

    wid: Name | None = None


class Stop(Arguments, frozen=True):
    """Calls off a running worker's task."""

    wid: Name
    reason: Name | None = None


Call = Spawn | Send | Status | Stop

TOOLS: dict[str, type[Call]] = {
    "spawn_worker": Spawn,
    "session_send_message": Send,
    "worker_status": Status,
    "stop_worker": Stop,
}

A = TypeVar("A", bound=Arguments)


def parse_call(name: str, given: object) -> Call:
    if name not in TOOLS:
        raise Refusal(Code.BAD_ARGUMENTS, f"there is no tool {name!a}")
    return parse(TOOLS[name], given)


def parse(kind: type[A], given: object) -> A:
    """Takes null and blank text for absent (ENG-8), and refuses anything else that does not fit (ENG-9)."""
    if isinstance(given, dict):
        given = {name: value for name, value in given.items() if not _is_absent(name, value)}
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise Refusal(Code.BAD_ARGUMENTS, f"{error}; blank text counts as missing") from None


def checked(arguments: A) -> A:
    """Holds arguments that a program has made to the same rules as those of a model."""
    return parse(type(arguments), msgspec.structs.asdict(arguments))


def describe(name: str) -> dict[str, Any]:
    """Describes a tool to a model, with the schema of its arguments (ENG-8)."""
    _, definitions = msgspec.json.schema_components([TOOLS[name]])
    [schema] = definitions.values()
    del schema["title"]
    return {"name": name, "description": schema.pop("description"), "schema": schema}


def _is_absent(name: object, value: object) -> bool:
    for text in name, value:
        if isinstance(text, str) and well_formed(text) != text:
            raise Refusal(Code.BAD_ARGUMENTS, f"the argument {name!a} holds a lone surrogate, which is not text")
    return value is None or (isinstance(value, str) and is_blank(value))
