"""The events of a folder's feed."""

from typing import Literal

import msgspec

from muster.core.registry.text import well_formed

TEXT_LIMIT = 1000

Kind = Literal["spawn", "turn-start", "turn-end", "plan", "decision", "message", "verdict", "delete", "alert"]


class Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """`id` is where the event ends in the feed's file, and is not stored. `by` is the worker that caused it, if any."""

    id: int = 0
    time: str
    kind: Kind
    wid: str | None = None
    by: str | None = None
    outcome: str | None = None
    approval_id: str | None = None
    text: str = ""


def quoted(text: str) -> str:
    """Gives as much of a text as an event holds."""
    return well_formed(text if len(text) <= TEXT_LIMIT else f"{text[:TEXT_LIMIT]}…")
