"""Where a play can be broken, and how. spec/cases.md defines these words."""

from typing import Annotated, Literal

import msgspec

from muster_conformance.scenes.variables import TABLE

Trouble = Literal["error", "lasting-error", "outage", "kill", "stall", "round", "stop", "rival"]
ERRORS: tuple[Trouble, ...] = "error", "lasting-error", "outage"
WAITS: tuple[Trouble, ...] = "stall", "round", "stop"

LOCK = f"{TABLE}.lock"
GUARD = f"{LOCK}.break"
FOLDER = "."
TEMPORARY = "*"
LOG = "*.log"

_CHANGES = {"create", "write", "truncate", "link", "symlink", "mkdir", "rename", "unlink"}
_LOOKS = {"open", "stat", "read", "list", "probe"}
_FILES = {
    FOLDER: "the table's folder",
    TEMPORARY: "a temporary file",
    LOG: "a log",
    "results/*": "a temporary file in results",
    "results": "the folder results",
}
_VERBS = {
    "take": "taking",
    "create": "creating",
    "open": "opening",
    "stat": "examining",
    "read": "reading",
    "list": "listing",
    "write": "writing",
    "truncate": "truncating",
    "touch": "dating",
    "chmod": "setting the mode or owner of",
    "sync": "syncing",
    "link": "linking",
    "symlink": "linking",
    "mkdir": "making",
    "rename": "renaming a file to",
    "unlink": "removing",
    "lock": "calling flock on",
}
_WITHOUT_FILE = {"probe": "asking whether a process lives", "send": "writing to a socket"}
_HAPPENINGS: dict[Trouble, str] = {
    "error": "{} fails once",
    "lasting-error": "{} fails, and goes on failing for a while",
    "outage": "{} fails, and so does all else for a while",
    "kill": "the port is killed just before {}",
    "stall": "{} has to wait",
    "round": "a round is asked for while {} waits",
    "stop": "the work is called off while {} waits",
    "rival": "a second process has its round just before {}",
}


class Point(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The `nth` time in a play that the port makes this `call` on this kind of `file`. A callback has no file."""

    call: str
    file: str = ""
    nth: Annotated[int, msgspec.Meta(ge=1)] = 1

    @property
    def is_callback(self) -> bool:
        return "." in self.call

    @property
    def is_in_folder(self) -> bool:
        return bool(self.file) and not self.file.startswith("/")

    @property
    def is_start_up(self) -> bool:
        """Whether it is one of the calls by which a process learns who it is, perhaps once and for all."""
        return self.file.startswith(("/etc/", "/proc/self", "/proc/sys/"))

    @property
    def is_look(self) -> bool:
        """Whether it only finds something out."""
        return self.call in _LOOKS

    @property
    def is_on_lock(self) -> bool:
        return self.file in (LOCK, GUARD)

    @property
    def is_on_table(self) -> bool:
        """Whether it is one of the calls by which the table is read or replaced."""
        return self.is_on_lock or self.file in (TABLE, TEMPORARY, FOLDER)

    @property
    def is_change(self) -> bool:
        """Whether it changes what a later process would find, and go by."""
        is_lasting = not (self.is_on_lock or self.file == LOG or self.file.rpartition("/")[2] == TEMPORARY)
        return (
            self.is_in_folder and self.call in _CHANGES and (is_lasting or (self.call == "unlink" and "/" in self.file))
        )

    def __str__(self) -> str:
        if self.is_callback:
            what = f"the callback {self.call}"
        elif self.file:
            what = f"{_VERBS.get(self.call, self.call)} {_FILES.get(self.file, self.file)}"
        else:
            what = _WITHOUT_FILE.get(self.call, f"the call {self.call}")
        return what if self.nth == 1 else f"{what} (call {self.nth} of that kind)"


class Fault(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A `rival` gets only as far as its own point `until`, if that is given, before the first process goes on."""

    trouble: Trouble
    at: Point
    until: Point | None = None

    def __str__(self) -> str:
        pause = f", and is itself overtaken just before {self.until}" if self.until else ""
        return f"when {_HAPPENINGS[self.trouble].format(self.at)}{pause}"


class Event(msgspec.Struct):
    """A point as it was recorded, with what tells it from others.

    `step` is the number of the step that set the port to work, and `during` its name. `previous` and `following` are
    the nearest milestones of that step: a callback, or what a write did to the rows or to another file.
    """

    point: Point
    step: int
    during: str
    is_locked: bool
    is_missing: bool = False  # whether it looks for a file that is not there
    previous: str = ""
    following: str = ""
