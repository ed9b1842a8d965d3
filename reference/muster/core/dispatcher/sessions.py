"""What a session host tells of its sessions, and what that is evidence of."""

from typing import Annotated, Any, Literal

import msgspec

from muster.core.engine.verdicts import SessionState
from muster.core.registry.row import Row

Group = dict[str, Any] | None


class _FromHost(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class Usage(_FromHost, frozen=True):
    token_usage: Group = None
    context_pressure: Group = None
    context_breakdown: Group = None
    session_stats: Group = None


class Projections(_FromHost, frozen=True):
    as_of_seq: int | None = None
    values: Usage = Usage()


class Session(_FromHost, frozen=True):
    """One item of the host's list."""

    session_id: Annotated[str, msgspec.Meta(min_length=1)]
    running: bool = False
    blank: bool = False
    title: str | None = None
    parent_session_id: str | None = None
    updated_at: int | None = None
    agent_preset: str | None = None
    projections: Projections | None = None


class Preset(_FromHost, frozen=True):
    name: str
    trust: str | None = None
    is_default: bool = False
    broken: bool = False


class RecipientGone(Exception):
    """A host raises this from `prompt` for a session that will never take a turn again, so that nobody retries."""


PresetOutcome = Literal["selected", "locked", "no-agent"]

SessionsIfKnown = dict[str, Session] | None
"""The host's whole list, by id. None if it is unknown."""


def state_of(row: Row, sessions: SessionsIfKnown, is_own: bool) -> SessionState:
    """Gives the state of a row's session (DSP-5), in the words of the verdict table (DSP-24).

    Only a list with something in it proves absence, since a host that is still starting lists nothing (DSP-28).
    """
    name = row.get("sess")
    if sessions is None or not (name or is_own):
        return "unknown"
    if session := sessions.get(name or ""):
        return "running" if session.running else "ended"
    return "absent" if sessions else "ended"
