"""What a supervisor knows of one turn."""

from typing import Literal

from msgspec import Struct

from muster.core.refusal import Refusal


class Outcome(Struct, frozen=True):
    """How a turn ended (SUP-12). `text` is the reply, the error, or why the worker was lost."""

    kind: Literal["completed", "failed", "cancelled", "lost"]
    text: str = ""


class Turn(Struct):
    """A turn is active until it has an `outcome`. `cancel_result` is what all of its cancels wait for (SUP-18)."""

    request_id: str
    outcome: Outcome | None = None
    is_cancelling: bool = False
    cancel_result: Outcome | Refusal | None = None
    approval_ids: set[str] = set()
