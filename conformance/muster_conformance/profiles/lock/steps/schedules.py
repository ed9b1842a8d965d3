"""Steps that force one schedule, or one failure, on a port."""

import os
from contextlib import suppress
from typing import Literal

from muster_conformance.adapters.protocol import is_refusal_among
from muster_conformance.errors import AdapterBroke, NotApplicable, Skip
from muster_conformance.profiles.lock.history import ADD, INCREMENT, History
from muster_conformance.profiles.lock.tracing import LOCK, Point, Traced, Tracer
from muster_conformance.scenes.conversation import MAIN, describe
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import Step, step, timing
from muster_conformance.steps.polling import eventually

_PAUSE = "paused"
_GLANCE_SECONDS = 0.5


@step("lock.trace")
class Trace(Step):
    """Starts the adapter `on` behind the gate. At its `nth` call of the kind `at`, it is held, is killed, or gets that
    error from then on. `link` is any call that creates the lock or a guard, `break` one that removes the lock, `read` a
    read of the table, and `save` the call that changes it. `sync` is that of a file, or a synchronous write. `probe`
    asks after another process in any way, and `proc` does so in `/proc`.
    """

    on: str
    at: Point | None = None
    then: Literal["hold", "kill", "EPERM", "EINVAL", "EIO", "ENOENT", "ENOSPC"] = "hold"
    nth: int = 1

    def run(self, scene: Scene) -> None:
        scene.part(History).tracers[self.on] = Tracer(scene, self.on, self.at, self.then, self.nth)
        if self.at:
            scene.transcript.note(f"trace {self.on}: {self.then} at {self.at} number {self.nth}")


@step("lock.begin")
class Begin(Step):
    """Has `on` add `wid`, and waits until it answers, is held or is killed. With `pause`, it increments that row
    instead, and is held inside the change; a port without `lock-update` is held by the gate, as it is about to save a
    new row. `lock.judge` judges the answer.
    """

    wid: str
    on: str = MAIN
    timeout_ms: int = 2_000
    pause: bool = False

    def run(self, scene: Scene) -> None:
        history, pause = scene.part(History), scene.folder.path(_PAUSE)
        # Behind a writer that we hold, a port may wait for longer than we care to, and is at no fault.
        is_behind = not self.pause and not all(earlier.is_over for earlier in history.writes)
        may_wait = is_behind and (pause.exists() or not scene.port.declares("lock-settings"))
        op, wid, args = ADD, self.wid, {}
        if self.pause and scene.port.declares("lock-update"):
            op, args = INCREMENT, {"pause": str(pause)}
        elif self.pause:
            if self.on not in history.tracers:
                history.tracers[self.on] = Tracer(scene, self.on, None, "hold", 1)
            history.tracers[self.on].aim_at("save", "hold", 1)
            wid = f"{self.wid}{len(history.writes)}"
        tracer = history.tracers.get(self.on)
        write = history.begin(self.on, op, wid, self.timeout_ms, **args)

        def is_held() -> bool:
            return pause.exists() if op == INCREMENT else bool(tracer and tracer.held())

        try:
            eventually(scene, lambda: write.is_over or is_held(), _GLANCE_SECONDS if may_wait else None)
        except AdapterBroke:
            if not (tracer and tracer.struck()):
                raise
            scene.port.kill(self.on)
            history.note(self.on, "gets SIGKILL")
        if tracer and write.is_over:
            tracer.confirm_sight(has_saved=write.result is not None)
        if is_held():
            history.note(self.on, "is held there")
        elif self.pause:
            history.finish(write)
            history.fail(f"expected {op} to pause, got {describe(write.pending.reply)}", write)


@step("lock.resume")
class Resume(Step):
    """Lets `on` go on from where it is held, and waits for its answer. Its calls fail no longer."""

    on: str = MAIN

    def run(self, scene: Scene) -> None:
        history = scene.part(History)
        held = {name: call for name, tracer in history.tracers.items() if (call := tracer.held())}
        call, write, lock = held.pop(self.on, None), history.latest(self.on), _lock_version(scene)
        history.note(self.on, "is let go")
        if self.on in history.tracers:
            history.tracers[self.on].let_go()
        else:
            scene.folder.path(_PAUSE).unlink()
        if not held:
            return history.finish(write)

        eventually(scene, lambda: write.is_over)  # it may have to wait for those still held
        # A thief that puts the lock back loses a row only with a third writer's help, but the theft is proof enough.
        holders = [name for name, other in held.items() if other.saves]
        if holders and call and call.names[:1] == (LOCK,) and write.result is None and _lock_version(scene) != lock:
            history.fail(f"{self.on} removed the lock while {holders[0]} held it", write)
        return None


def _lock_version(scene: Scene) -> int | None:
    with suppress(FileNotFoundError):
        return scene.folder.path(LOCK).lstat().st_ctime_ns
    return None


@step("lock.linger")
class Linger(timing.Linger):
    """Is the same as `linger`."""


@step("lock.struck")
class Struck(Step):
    """Ends the case, unjudged, unless the adapter `on` has made the call at which it is traced. If the call is
    `optional`, a port that does without it cannot go wrong there, and the case does not apply.
    """

    on: str
    optional: bool = False

    def run(self, scene: Scene) -> None:
        tracer = scene.part(History).tracers[self.on]
        tracer.confirm_sight(has_saved=False)
        if tracer.struck():
            return
        if self.optional:
            raise NotApplicable(f"the port does not {tracer.aim}")
        raise Skip(f"the port has to {tracer.aim} for the case's fault to strike, and it did not")


@step("lock.answer")
class CheckAnswer(Step):
    """Checks that the last write of `on` was refused with one of these codes or, with none, was acknowledged."""

    refused: list[str] = []
    on: str = MAIN

    def run(self, scene: Scene) -> None:
        history = scene.part(History)
        history.finish(write := history.latest(self.on))
        if not (is_refusal_among(write.refusal, self.refused) if self.refused else write.result is not None):
            wanted = f"the refusal {' or '.join(self.refused)}" if self.refused else "a result"
            history.fail(f"expected {wanted}, got {describe(write.pending.reply)}", write)


@step("lock.calls")
class CheckTrace(Step):
    """Checks the trace of one write by `on`: for a sync of the table before the rename, for one of the folder after
    it, or for a lock that was never empty.
    """

    on: str
    check: Literal["table-synced", "folder-synced", "born-complete"]

    def run(self, scene: Scene) -> None:
        history = scene.part(History)
        history.finish(write := history.latest(self.on))
        calls = history.tracers[self.on].calls
        if self.check == "born-complete":
            if any(call.kind == "open" and call.names == (LOCK,) and call.flags & os.O_CREAT for call in calls):
                history.fail("the lock was created empty, and filled afterwards", write)
            return
        renames = [index for index, call in enumerate(calls) if call.kind == "rename" and call.saves]
        if not renames:
            raise Skip("the port has to replace the table by rename (LCK-15) before its syncs can be judged")
        before, rename, after = calls[: renames[-1]], calls[renames[-1]], calls[renames[-1] :]
        if self.check == "table-synced" and not _is_synced(rename.names[0], before):
            history.fail("the new table was renamed into place with no sync after its last write", write)
        if self.check == "folder-synced" and not _is_synced(".", after):
            history.fail("the folder was not synced after the rename", write)


def _is_synced(name: str | None, calls: list[Traced]) -> bool:
    """Whether the last of the calls that write or sync this file leaves it synced."""
    for call in reversed(calls):
        if call.kind == "sync-all" or (call.names[-1:] == (name,) and call.kind in ("sync", "write")):
            return call.syncs
    return False
