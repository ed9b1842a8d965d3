"""Runs an adapter behind the gate, to hold, fail or kill it at one kind of call, and records what it called.

A thread serves the gate while the case goes on with its steps. A point is known by what the call does to which file,
and not by the call's name: one port creates its lock with `link` and another with `open`, and both are at `link`.
"""

import errno
import os
import threading
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from muster_conformance.errors import AdapterBroke
from muster_conformance.gate.calls import Call
from muster_conformance.gate.gate import Gate
from muster_conformance.gate.paths import Locator, probed_pid
from muster_conformance.gate.syscalls import Kind
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.variables import TABLE

LOCK = f"{TABLE}.lock"

Point = Literal["probe", "proc", "break", "link", "flock", "read", "sync", "folder-sync", "save", "rename", "unlink"]

_AIMS: dict[Point | None, str] = {
    "probe": "ask whether the holder lives",
    "proc": "look for the holder in /proc",
    "break": "remove the lock",
    "link": "create a lock",
    "flock": "call flock",
    "read": "read the table",
    "sync": "sync a file",
    "folder-sync": "sync the folder",
    "save": "change the table",
    "rename": "rename a file",
    "unlink": "remove a file",
    None: "make a call that is traced",
}


class Traced(NamedTuple):
    """A call on the case's folder, or a probe of `pid`. A name is None if that file is outside the folder."""

    when: float
    syscall: str
    kind: Kind
    names: tuple[str | None, ...]
    flags: int
    pid: int | None
    syncs: bool

    @property
    def saves(self) -> bool:
        empties = self.kind == "open" and bool(self.flags & os.O_TRUNC)
        return self.names[-1:] == (TABLE,) and (empties or self.kind in ("rename", "write", "truncate"))

    @property
    def creates_lock(self) -> bool:
        """A guard counts as a lock (LCK-22)."""
        creates = self.kind in ("link", "symlink", "mkdir", "rename") or (
            self.kind == "open" and self.flags & os.O_CREAT
        )
        return bool(creates) and (self.names[-1] or "").replace(".break", "") == LOCK


class Tracer:
    def __init__(self, scene: Scene, name: str, at: Point | None, then: str, nth: int) -> None:
        self.calls: list[Traced] = []
        self._folder = scene.folder.path(".")
        self._locator = Locator(str(self._folder))
        # Whatever lies beside the table may be a lock, in some format.
        self._locks = {LOCK, *(str(path.relative_to(self._folder)) for path in self._folder.rglob("*"))} - {TABLE}
        self._synchronous: set[str | None] = set()
        self._held: list[Call] = []
        self._guard = threading.Lock()
        self.aim_at(at, then, nth)
        self._gate = Gate()
        scene.cleanup.callback(self._gate.close)
        scene.cleanup.enter_context(self._gate.serving(self._decide))
        try:
            scene.port.start(name, wrapper=self._gate.wrapper)
        except AdapterBroke as broke:
            raise self._gate.why_not_started(broke) from None

    def aim_at(self, at: Point | None, then: str, nth: int) -> None:
        with self._guard:
            self.aim = _AIMS[at]
            self._at, self._then, self._to_pass = at, then, nth - 1
            self._struck: list[Traced] = []

    def struck(self) -> Traced | None:
        """The call at which the port was first held, failed or killed."""
        return self._struck[0] if self._struck else None

    def held(self) -> Traced | None:
        with self._guard:
            return self.struck() if self._held else None

    def confirm_sight(self, has_saved: bool) -> None:
        """Ends the case, unjudged, if the port has done its work where the gate cannot see it."""
        if not any(call.saves if has_saved else any(call.names) for call in self.calls):
            raise self._gate.why_blind()

    def let_go(self) -> None:
        with self._guard:
            self._at = None
            while self._held:
                self._gate.allow(self._held.pop())

    def story(self) -> Iterator[tuple[float, str]]:
        """The calls that belong in a timeline, each with its time."""
        for call in list(self.calls):
            if call in self._struck or call.kind not in ("stat", "read", "write", "chmod"):
                subjects = [name or "(elsewhere)" for name in call.names] if call.pid is None else [str(call.pid)]
                outcome = f"  <- {self._then}" if call in self._struck else ""
                yield call.when, f"  {call.syscall} {' '.join(subjects)}{outcome}"

    def _decide(self, call: Call) -> None:
        try:
            traced = self._trace(call)
        except OSError:  # a bad descriptor, or a caller that has been killed
            traced = None
        with self._guard:
            if traced is None:
                return self._gate.allow(call)
            self.calls.append(traced)
            if not self._is_at_point(traced):
                return self._gate.allow(call)
            if self._to_pass:
                self._to_pass -= 1
                return self._gate.allow(call)
            self._struck.append(traced)
            if self._then == "hold":
                return self._held.append(call)
            if self._then == "kill":
                return self._gate.kill()
            return self._gate.fail(call, getattr(errno, self._then))

    def _trace(self, call: Call) -> Traced | None:
        kind, names, pid = call.syscall.kind, tuple(self._locator.names(call)), probed_pid(call)
        if pid in self._gate.threads:
            pid = None
        if not any(names) and pid is None and kind != "sync-all":
            return None
        if kind == "open" and call.flags() & os.O_DSYNC:
            self._synchronous.add(names[0])
        syncs = kind in ("sync", "sync-all") or (kind == "write" and names[-1] in self._synchronous)
        return Traced(time.time(), call.syscall.name, kind, names, call.flags(), pid, syncs)

    def _is_at_point(self, call: Traced) -> bool:
        match self._at:
            case "probe":
                return call.pid is not None
            case "proc":
                return call.pid is not None and call.kind != "probe"
            case "break":
                removed = call.names if call.kind in ("unlink", "rename") else ()
                return any(name in self._locks and os.path.lexists(self._folder / name) for name in removed if name)
            case "link":
                return call.creates_lock
            case "flock":
                return call.syscall == "flock"
            case "read":
                return call.names[:1] == (TABLE,) and (call.kind == "read" or (call.kind == "write" and not call.saves))
            case "sync":
                return call.syncs and call.names not in ((), (".",))
            case "folder-sync":
                return call.syncs and call.names == (".",)
            case "save":
                return call.saves
        return call.kind == self._at
