"""The one way in which the reference says no."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class Code(StrEnum):
    """Why a request was refused. Each member equals the string that the specification gives it."""

    # A table's rows and their changes
    BAD_WID = "bad-wid"
    BAD_VALUE = "bad-value"
    WID_TAKEN = "wid-taken"
    NOT_FOUND = "not-found"
    NOT_OWNER = "not-owner"
    FROZEN = "frozen"
    ILLEGAL_MOVE = "illegal-move"
    DROPPED = "dropped"

    # The table's file and its lock
    NOT_A_TABLE = "not-a-table"
    LOCK_TIMEOUT = "lock-timeout"
    LOCK_LOST = "lock-lost"
    IO_ERROR = "io-error"

    # The engine
    BAD_ARGUMENTS = "bad-arguments"
    NO_SESSION = "no-session"
    AMBIGUOUS = "ambiguous"
    MAILBOX_FULL = "mailbox-full"
    RELEASED = "released"

    # The dispatcher
    BAD_INPUT = "bad-input"
    BAD_SETTINGS = "bad-settings"
    BAD_TOKEN = "bad-token"
    BAD_TYPE = "bad-type"
    BAD_METHOD = "bad-method"
    TOO_LARGE = "too-large"
    FORBIDDEN = "forbidden"
    BUSY = "busy"
    OVERTAKEN = "overtaken"
    HOST_FAILED = "host-failed"
    DISK_FAILED = "disk-failed"
    AGENT_PRESET_LOCKED = "agent-preset-locked"
    PRESET_SELECT_REFUSED = "agentPreset.select-refused"

    # Frames, and the messages in them
    BAD_LIMIT = "bad-limit"
    UNENCODABLE = "unencodable"
    TOO_LONG = "too-long"
    TRUNCATED = "truncated"
    CLOSED = "closed"
    INVALID_JSON = "invalid-json"
    INVALID_MESSAGE = "invalid-message"
    INVALID_PAYLOAD = "invalid-payload"
    WRONG_VERSION = "wrong-version"
    UNKNOWN_TYPE = "unknown-type"
    WRONG_WORKER = "wrong-worker"
    WRONG_DIRECTION = "wrong-direction"
    WRONG_SEQUENCE = "wrong-sequence"

    # The supervisor
    DUPLICATE = "duplicate"
    WRONG_STATE = "wrong-state"
    STALE = "stale"
    UNEXPECTED_MESSAGE = "unexpected-message"
    CANNOT_START = "cannot-start"
    START_FAILED = "start-failed"
    START_TIMEOUT = "start-timeout"
    CANCEL_TIMEOUT = "cancel-timeout"
    SILENT = "silent"
    EXITED = "exited"


@dataclass(unsafe_hash=True)  # not frozen, since Python stores a traceback on whatever is raised
class Refusal(Exception):
    """A request that the specification forbids. The code is for programs, and the message for people."""

    code: Code
    message: str

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles the fields. An exception would replay its positional arguments instead."""
        return Exception.__new__, (type(self),), vars(self)
