"""Steps that force one schedule, or one failure, on a port."""

from contextlib import suppress
from typing import Literal

from muster_conformance.errors import AdapterBroke, Allowed, Skip
from muster_conformance.profiles.lock.history import ADD, INCREMENT, History
from muster_conformance.profiles.lock.tracing import OPENS, RENAMES, SYNCS, WRITES, Point, SystemCall, Tracer
from muster_conformance.scenes.scene import MAIN, TABLE, Scene, describe
from muster_conformance.steps import Step, step
from muster_conformance.steps.polling import eventually

_LOCK = f"{TABLE}.lock"
_PAUSE = "paused"
_GLANCE_SECONDS = 0.5


@step("lock.trace")
class Trace(Step):
    """Starts the adapter `on` under strace. At its `nth` call of the kind `at`, it is held, is killed, or gets that
    error from then on. `break` is an unlink or rename of the lock, `read` a read of the table, and `proc` the
    opening of `/proc/${holder.pid}/stat`.
    """

    on: str
    at: Point | None = None
    then: Literal["hold", "kill", "EPERM", "EINVAL", "EIO", "ENOENT", "ENOSPC"] = "hold"
    nth: int = 1

    def run(self, scene: Scene) -> None:
        scene.part(History).tracers[self.on] = Tracer(scene, self.on, self.at, self.then, self.nth)
        if self.at:
            scene.transcript.note(f"strace {self.on}: {self.then} at {self.at} number {self.nth}")


@step("lock.begin")
class Begin(Step):
    """Has `on` add `wid`, and waits until it answers, is held or is killed. With `pause`, it increments that row
    instead, and is held inside the change. `lock.judge` judges the answer.
    """

    wid: str
    on: str = MAIN
    timeout_ms: int = 2_000
    pause: bool = False

    def run(self, scene: Scene) -> None:
        history, pause = scene.part(History), scene.path(_PAUSE)
        tracer = history.tracers.get(self.on)
        # Behind a writer that we hold, a port may wait for longer than we care to, and is at no fault.
        is_behind = not self.pause and not all(earlier.is_over for earlier in history.writes)
        may_wait = is_behind and (pause.exists() or not scene.declares("lock-settings"))
        op, args = (INCREMENT, {"pause": str(pause)}) if self.pause else (ADD, {})
        write = history.begin(self.on, op, self.wid, self.timeout_ms, **args)

        def is_held() -> bool:
            return pause.exists() if self.pause else bool(tracer and tracer.held())

        try:
            eventually(scene, lambda: write.is_over or is_held(), _GLANCE_SECONDS if may_wait else None)
        except AdapterBroke:
            if not (tracer and tracer.struck()):
                raise
            scene.kill(self.on)
            history.note(self.on, "gets SIGKILL")
        if tracer and write.result is not None and not tracer.sees_port():
            raise Skip("strace does not see the port's calls; it may run in a container")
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
            scene.path(_PAUSE).unlink()
        if not held:
            return history.finish(write)

        eventually(scene, lambda: write.is_over)  # it may have to wait for those still held
        # A thief that puts the lock back loses a row only with a third writer's help, but the theft is proof enough.
        holders = [name for name, other in held.items() if other.replaces_table]
        if holders and call and call.subject == _LOCK and write.result is None and _lock_version(scene) != lock:
            history.fail(f"{self.on} removed the lock while {holders[0]} held it", write)
        return None


def _lock_version(scene: Scene) -> int | None:
    with suppress(FileNotFoundError):
        return scene.path(_LOCK).lstat().st_ctime_ns
    return None


@step("lock.linger")
class Linger(Step):
    """Gives a port that waits for the lock a moment in which to do wrong. A correct port passes however short it is."""

    def run(self, scene: Scene) -> None:
        scene.pause(0.05)


@step("lock.struck")
class Struck(Step):
    """Ends the case, as passed, unless the adapter `on` has made the call at which it is traced, before it saved."""

    on: str

    def run(self, scene: Scene) -> None:
        tracer = scene.part(History).tracers[self.on]
        struck = tracer.struck()
        if not struck or any(call.replaces_table and call.when < struck.when for call in tracer.calls()):
            raise Allowed("the port does without that call")
        if struck.name in SYNCS and scene.path(".").name in struck.files:
            raise Allowed("the port syncs the folder first, which nothing asks of it")
        failed = [call for call in tracer.calls() if "(INJECTED)" in call.rest]
        if struck.replaces_table and any(call.name in RENAMES and call.subject == _LOCK for call in failed):
            raise Allowed("the port releases its lock by a rename, which we made fail too")


@step("lock.answer")
class CheckAnswer(Step):
    """Checks that the last write of `on` was refused with one of these codes or, with none, was acknowledged."""

    refused: list[str] = []
    on: str = MAIN

    def run(self, scene: Scene) -> None:
        history = scene.part(History)
        history.finish(write := history.latest(self.on))
        if not (write.refusal in self.refused if self.refused else write.result is not None):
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
        calls = history.tracers[self.on].calls()
        renames = [index for index, call in enumerate(calls) if call.replaces_table]
        if not renames:
            raise Skip("strace saw no rename of the table")
        before, rename, after = calls[: renames[-1]], calls[renames[-1]], calls[renames[-1] :]
        if self.check == "table-synced" and not is_synced(rename.subject, before):
            history.fail("the new table was renamed into place with no sync after its last write", write)
        if self.check == "folder-synced" and not is_synced(scene.path(".").name, after):
            history.fail("the folder was not synced after the rename", write)
        if self.check == "born-complete" and any(_LOCK in c.files and "O_CREAT" in c.rest for c in before):
            history.fail("the lock was created empty, and filled afterwards", write)


def is_synced(file: str, calls: list[SystemCall]) -> bool:
    calls = [call for call in calls if file in call.files]
    if any(call.name in OPENS and ("O_SYNC" in call.rest or "O_DSYNC" in call.rest) for call in calls):
        return True
    return [call.name in SYNCS for call in calls if call.name in SYNCS + WRITES][-1:] == [True]
