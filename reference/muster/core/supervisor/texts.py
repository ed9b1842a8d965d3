"""How much text one message can carry."""

from muster.core.frames.codec import DEFAULT_LIMIT

MAX_TEXT_BYTES = DEFAULT_LIMIT - 1024  # written as JSON; the envelope needs the rest of the frame

_KEPT_AT_EACH_END = 80_000  # twice this fits a frame even if every character needs an escape of 6 bytes


def reply_for_one_frame(reply: str) -> str:
    """Cuts the middle out of a reply that no frame can hold, and says so in its place."""
    note = f"[{len(reply) - 2 * _KEPT_AT_EACH_END:,} characters are left out here; the turn's output has them all]"
    return f"{reply[:_KEPT_AT_EACH_END]}\n{note}\n{reply[-_KEPT_AT_EACH_END:]}"
