"""What the tools and routes take, and what they answer."""

from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from muster.core.dispatcher.sessions import Preset, Usage
from muster.core.refusal import Code, Refusal
from muster.core.registry.text import well_formed


class Arguments(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class Spawn(Arguments, frozen=True):
    wid: str
    brief: str | None = None
    title: str | None = None
    workspace: str | None = None
    provider: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    agent_preset: str | None = None
    report_to: str | None = None
    auto_delete: bool | None = None
    delete_after_report: bool | None = None


class SpawnByRoute(Spawn, frozen=True):
    """Without `brief`, the brief is the text of `briefFile`, by default `workspaces/<wid>/.brief`."""

    brief_file: str | None = None

    def brief_path(self, worker_base: str) -> str:
        return self.brief_file or f"{worker_base}/workspaces/{self.wid}/.brief"


class ListWorkers(Arguments, frozen=True):
    all: bool = False
    include_dead: bool = True


class ReportUsage(Arguments, frozen=True):
    session_id: str | None = None


class Target(Arguments, frozen=True):
    """A session, named by its id or else by its worker's wid."""

    session_id: str | None = None
    wid: str | None = None


class Delete(Target, frozen=True):
    reason: str | None = None


class SelectPreset(Arguments, frozen=True):
    session_id: str
    agent_preset: str


class Answer(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    ok: bool = True


class Failure(Answer, frozen=True, kw_only=True):
    """`error` is for people, and `code` for programs."""

    ok: bool = False
    step: str
    error: str
    code: str
    detail: str | None = None


class Spawned(Answer, frozen=True, kw_only=True):
    session_id: str
    title: str
    auto_delete: bool
    workspace_id: str | None = None
    agent_preset: str | None = None
    source_session: str | None = None


class Listed(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    wid: str
    status: str
    session_id: str | None
    title: str
    workspace: str | None
    started_at: str
    state: str


class Workers(Answer, frozen=True, kw_only=True):
    domain: str | None
    all: bool
    count: int
    workers: list[Listed]


class UsageReport(Answer, frozen=True, kw_only=True):
    session_id: str
    running: bool
    blank: bool
    usage: Usage
    agent_preset: str | None = None
    as_of_seq: int | None = None


class Deleted(Answer, frozen=True, kw_only=True):
    wid: str | None
    registry_row: str
    session_id: str | None = None
    dir: str | None = None
    detached: int = 0
    cache_dropped: bool = False
    tombstoned: bool = False


class Archived(Answer, frozen=True, kw_only=True):
    session_id: str


class Presets(Answer, frozen=True, kw_only=True):
    presets: list[Preset]


class PresetSelected(Answer, frozen=True, kw_only=True):
    session_id: str
    agent_preset: str


@dataclass(unsafe_hash=True)
class Failed(Refusal):
    """A refusal that knows its step. Any other is a matter of `validate`."""

    step: str
    detail: str | None

    def __init__(self, step: str, code: Code, message: str, detail: str | None = None) -> None:
        super().__init__(code, message)
        self.step = step
        self.detail = detail


def failure(refusal: Refusal) -> Failure:
    """Turns a refusal into the answer of a tool or a route."""
    step, detail = (refusal.step, refusal.detail) if isinstance(refusal, Failed) else ("validate", None)
    return Failure(step=step, error=well_formed(str(refusal)), code=refusal.code, detail=detail)


A = TypeVar("A", bound=Arguments)


def read_arguments(given: Any, kind: type[A]) -> A:
    """Checks arguments that came as JSON (DSP-6)."""
    if not isinstance(given, dict):
        raise Refusal(Code.BAD_INPUT, "the arguments must be a JSON object")
    names = kind.__struct_encode_fields__
    present = {}
    for in_python, name in zip(kind.__struct_fields__, names, strict=True):
        if in_python in given and name not in given:  # an engine's tools spell them so
            raise Refusal(Code.BAD_INPUT, f"{in_python} is spelt {name} here")
        value = given.get(name)
        if isinstance(value, str):
            if well_formed(value) != value:
                raise Refusal(Code.BAD_INPUT, f"{name} is not valid Unicode text")
            if not value.strip():
                value = "" if name == "reportTo" else None
        if value is not None:
            present[name] = value
    if kind.__struct_config__.forbid_unknown_fields and (unknown := [name for name in given if name not in names]):
        raise Refusal(Code.BAD_INPUT, f"there is no field {unknown[0][:80]!a}, only {', '.join(names)}")
    try:
        return msgspec.convert(present, kind)
    except msgspec.ValidationError as error:
        raise Refusal(Code.BAD_INPUT, str(error)) from None
