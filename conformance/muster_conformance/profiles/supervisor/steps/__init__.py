"""The supervisor profile's steps: those that play a worker, and those that take the port to its limits."""

from muster_conformance.profiles.supervisor.steps.limits import CheckLeaks
from muster_conformance.profiles.supervisor.steps.workers import (
    NEVER_MS,
    Adopt,
    CheckProcess,
    CheckView,
    Cue,
    Hear,
    Launch,
    OpenSupervisor,
    Send,
    Until,
    message_piece,
)

__all__ = [
    "NEVER_MS",
    "Adopt",
    "CheckLeaks",
    "CheckProcess",
    "CheckView",
    "Cue",
    "Hear",
    "Launch",
    "OpenSupervisor",
    "Send",
    "Until",
    "message_piece",
]
