"""Notes the points of a play, and what tells each from the others."""

import os
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

from muster.core.invariants.changes import Change, Readings
from muster_conformance.gate.calls import Call
from muster_conformance.scenes.callbacks import Held
from muster_conformance.scenes.variables import TABLE
from muster_conformance.sweeps.points import LOCK, Event, Point
from muster_conformance.sweeps.rig import Gated
from muster_conformance.sweeps.sight import Sight, misses_its_file

_TELLING_TOKENS = "proc", "sess", "notify", "archived", "deleted"


class Recorder:
    """Lets every call through. System calls arrive on the gate's thread, and callbacks on the play's."""

    def __init__(self, process: Gated, sight: Sight) -> None:
        self.events: list[Event] = []
        self.sight = sight
        self.folder: Path | None = None
        self._process = process
        self._counts: Counter[tuple[str, str]] = Counter()
        self._guard = threading.Lock()
        self._readings = Readings()
        self._step, self._during, self._previous, self._since = 0, "start-up", "", 0

    def begin_step(self, number: int, name: str) -> None:
        with self._guard:
            self._notice_saves()
            self._step, self._during, self._previous, self._since = number, name, "", len(self.events)

    def decide(self, call: Call) -> None:
        if seen := self.sight.point_of(call):
            self._note(*seen, is_missing=Point(*seen).is_look and misses_its_file(call))
        self._process.gate.allow(call)

    def intercept(self, held: Held) -> bool:
        if held.adapter is self._process.adapter:
            self._note(held.call.op, "")
        return False

    def _note(self, call: str, file: str, is_missing: bool = False) -> None:
        with self._guard:
            self._notice_saves()
            self._counts[call, file] += 1
            point = Point(call, file, self._counts[call, file])
            is_locked = bool(self.folder) and os.path.lexists(f"{self.folder}/{LOCK}")
            self.events.append(Event(point, self._step, self._during, is_locked, is_missing, self._previous))
            if point.is_callback:
                self._reach(call)
            elif point.is_change and point.file != TABLE:
                self._reach(f"a change in {file.partition('/')[0]}")

    def _notice_saves(self) -> None:
        with suppress(OSError):
            changes = self._readings.advance((self.folder / TABLE).read_bytes()) if self.folder else []
            if changes and self._since < len(self.events):  # otherwise it is the case that has written
                self._reach(", ".join(sorted(set(map(_kind_of, changes)))))

    def _reach(self, milestone: str) -> None:
        for event in self.events[self._since :]:
            event.following = event.following or milestone
        self._previous = milestone


def _kind_of(change: Change) -> str:
    _, before, after, _ = change
    if not (before and after):
        return "a new row" if after else "a row removed"
    keys = [key for key in _TELLING_TOKENS if before.get(key) != after.get(key)]
    return f"{before.status} to {after.status} {keys}"
