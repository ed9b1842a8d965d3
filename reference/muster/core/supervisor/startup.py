"""How a worker learns where to connect, and proves that it is the process which was started."""

from hmac import compare_digest
from typing import Any, NamedTuple

from muster.core.frames.envelope import Message, Ready

DESCRIPTOR_VARIABLE = "MUSTER_STARTUP_FD"  # SUP-5


class Startup(NamedTuple):
    """The start-up record (SUP-5). It is the only place where a worker finds its secret, `token` (SUP-6)."""

    socket: str
    worker_id: str
    token: str
    trust: Any
    heartbeat_ms: int


def has_secret(message: Message, secret: str) -> bool:
    """Tells, in constant time, whether a peer's first message is `ready` with exactly the secret (SUP-7)."""
    return isinstance(message, Ready) and compare_digest(message.payload.token.encode(), secret.encode())
