"""What a supervisor tells a new worker, over an inherited descriptor."""

from typing import Any, NamedTuple

DESCRIPTOR_VARIABLE = "MUSTER_STARTUP_FD"


class Startup(NamedTuple):
    socket: str
    worker_id: str
    token: str
    trust: Any
    heartbeat_ms: int
