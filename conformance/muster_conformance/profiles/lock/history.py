"""Records what concurrent writers were asked and what they answered, and judges the table by that afterwards."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import Any, NoReturn

import msgspec

from muster.core.invariants import answers
from muster_conformance.adapters.protocol import UNSAVED
from muster_conformance.errors import Mismatch
from muster_conformance.profiles.lock.tracing import Tracer
from muster_conformance.scenes.conversation import Pending, describe
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.variables import TABLE
from muster_conformance.text import shorten, show_bytes, visible

ADD, INCREMENT = "lock.add", "lock.increment"
_USUAL_TIMEOUT_MS = 10_000
_SHOWN = 40

Event = tuple[float, str, str]  # when, who, what


class Write(msgspec.Struct):
    """One request. If its writer is killed first, it may or may not have happened."""

    writer: str
    wid: str
    pending: Pending
    patience: float
    began: float
    ended: float | None = None

    @property
    def is_over(self) -> bool:
        if self.ended is None and (self.pending.reply or not self.pending.adapter.is_running):
            self.ended = time.time()
        return self.ended is not None

    @property
    def result(self) -> dict[str, Any] | None:
        return self.pending.reply.result if self.pending.reply else None

    @property
    def refusal(self) -> str | None:
        return self.pending.reply.refused if self.pending.reply else None

    @property
    def answer(self) -> answers.Answer:
        if self.result is not None:
            return answers.Answer(self.writer, self.wid, "acknowledged", counted=self.result.get("count"))
        if self.refusal in (None, UNSAVED):
            return answers.Answer(self.writer, self.wid, "unknown")
        return answers.Answer(self.writer, self.wid, "refused", self.refusal or "")

    def events(self) -> Iterable[Event]:
        asked = f"{self.pending.op.name} {self.wid}"
        yield self.began, self.writer, f"is sent {asked}"
        if self.is_over and self.ended and self.pending.reply:
            yield self.ended, self.writer, f"answers {asked} with {describe(self.pending.reply)}"


class History:
    def __init__(self, scene: Scene) -> None:
        self.writes: list[Write] = []
        self.tracers: dict[str, Tracer] = {}
        self.notes: list[Event] = []
        self._scene = scene
        self._began = time.time()
        self._rows_before = {row.wid for row in scene.folder.table().rows}

    def begin(self, writer: str, op: str, wid: str, timeout_ms: int, **args: Any) -> Write:
        began = time.time()
        pending = self._scene.port.begin(op, {"wid": wid, "timeout_ms": timeout_ms, **args}, writer)
        patience_ms = timeout_ms if self._scene.port.declares("lock-settings") else _USUAL_TIMEOUT_MS
        self.writes.append(Write(writer, wid, pending, patience_ms / 1000, began))
        return self.writes[-1]

    def latest(self, writer: str) -> Write:
        return [write for write in self.writes if write.writer == writer][-1]

    def note(self, who: str, what: str) -> None:
        self.notes.append((time.time(), who, what))

    def finish(self, write: Write) -> None:
        if write.pending.adapter.is_running:
            self._scene.port.finish(write.pending, write.patience)
        assert write.is_over

    def judge(self) -> None:
        for write in self.writes:
            self.finish(write)
        table = self._scene.folder.table()
        if lost := self._rows_before - {row.wid for row in table.rows}:
            self.fail(f"the row {min(lost)}, which was there from the start, is gone")
        adds = [write for write in self.writes if write.pending.op.name == ADD]
        rows = Counter(row.wid for row in table.rows)
        self._fail_on(answers.of_additions([write.answer for write in adds], rows), adds)
        increments = [write for write in self.writes if write.pending.op.name == INCREMENT]
        for wid in dict.fromkeys(write.wid for write in increments):
            writes = [write for write in increments if write.wid == wid]
            given, saved = [write.answer for write in writes], row.get("count") if (row := table.find(wid)) else None
            unknown = sum(answer.outcome == "unknown" for answer in given)
            self._fail_on(answers.of_increments(given, saved, unknown), writes)

    def _fail_on(self, contradictions: Iterable[answers.Contradiction], writes: list[Write]) -> None:
        for found in contradictions:
            self.fail(found.message, *(writes[place] for place in found.answers))

    def fail(self, message: str, *proof: Write) -> NoReturn:
        details = {"timeline": self._timeline(proof or self.writes[-4:])}
        if len(self.writes) < _SHOWN:  # after a race, it would bury the timeline
            details["table afterwards"] = show_bytes(self._scene.folder.read(TABLE) or b"")
        raise Mismatch(message, details)

    def _timeline(self, proof: Iterable[Write]) -> str:
        """The writes that prove the fault, all that overlap them, and what else happened meanwhile."""

        def span(writes: Iterable[Write]) -> tuple[float, float]:
            times = [moment for write in writes for moment in (write.began, write.ended or time.time())]
            return min(times, default=0), max(times, default=0)

        start, end = span(proof)
        near = [write for write in self.writes if write.began <= end and (write.ended or end) >= start]
        start, end = span(near)
        calls = [(when, who, what) for who, tracer in self.tracers.items() for when, what in tracer.story()]
        others = [event for event in self.notes + calls if start <= event[0] <= end]
        events = sorted(others + [event for write in near for event in write.events()])
        proving = {event for write in proof for event in write.events()}
        if len(events) > _SHOWN:
            places = [index for index, event in enumerate(events) if event in proving][-4:]
            events = [e for index, e in enumerate(events) if any(abs(index - at) <= _SHOWN // 8 for at in places)]
        folder = self._scene.variables["dir"] + "/"
        return "\n".join(
            f"{'*' if (when, who, what) in proving else ' '}{(when - self._began) * 1000:8.1f} ms  {who:<5} "
            + visible(shorten(what.replace(folder, ""), 160))
            for when, who, what in events
        )
