"""Sets real adapter processes on one table, and pauses and kills them."""

import os
import random
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import ClassVar, Literal

from muster.core.lock.holders import holder_of
from muster_conformance.adapters.protocol import UNSAVED
from muster_conformance.errors import Skip
from muster_conformance.profiles.lock.history import ADD, INCREMENT, History, Write
from muster_conformance.profiles.lock.steps.files import LOCK, backdate
from muster_conformance.scenes.conversation import MAIN, describe
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.variables import TABLE
from muster_conformance.steps import Step, step
from muster_conformance.steps.polling import eventually

_TIMEOUT_MS = 2_000
_PAUSE_SECONDS = 0.02


@step("lock.race")
class Race(Step):
    """Has `writers` processes make `writes` changes each, all at once. They add `rows` of their own, add the
    `same-rows`, or increment the `counter` in the row `C`. Meanwhile the suite makes so many `kills` and `pauses`,
    of the holder if it can tell who that is. With `reader`, it also reads the table all the time, and slowly.
    """

    writers: int
    writes: int
    work: Literal["rows", "same-rows", "counter"] = "rows"
    kills: int = 0
    pauses: int = 0
    reader: bool = False

    is_race: ClassVar[bool] = True

    def run(self, scene: Scene) -> None:
        names = [MAIN, *(f"P{number}" for number in range(2, self.writers + 1))]
        scene.port.start(*(name for name in names if name not in scene.port.adapters))
        scene.transcript.note(f"race {self.writers} writers, with {self.writes} writes each")
        with scene.transcript.paused():  # the timeline tells it better
            self._race(scene, names)

    def _race(self, scene: Scene, names: list[str]) -> None:
        history, chance = scene.part(History), random.Random(0)
        upsets = [_kill] * self.kills + [_pause] * self.pauses
        chance.shuffle(upsets)
        gap = self.writers * self.writes // (len(upsets) + 1)
        left = dict.fromkeys(names, self.writes)
        flying: dict[str, Write] = {}
        sent = timeouts = 0
        # Timeouts in a row end the race: a stuck port would take for ever, and `lock.judge` will show that it is stuck.
        while flying or (any(left.values()) and timeouts < 2 * self.writers):
            for name in names:
                if name not in flying and left[name] and timeouts < 2 * self.writers:
                    op, wid = self._work(name, self.writes - left[name])
                    flying[name] = history.begin(name, op, wid, _TIMEOUT_MS, poll_ms=2 * self.writers)
                    left[name] -= 1
                    sent += 1
            if upsets and sent >= gap * (self.kills + self.pauses - len(upsets) + 1):
                time.sleep(chance.random() / 500)  # so that it strikes at any point of a write
                upsets.pop()(scene, _holder(scene) or chance.choice(list(flying)))
            oldest = next(iter(flying.values()))
            with _slow_reading(scene) if self.reader else nullcontext():
                if not scene.port.wait_until(lambda: any(write.is_over for write in flying.values()), oldest.patience):
                    history.finish(oldest)
            for write in [write for write in flying.values() if write.is_over]:
                history.finish(flying.pop(write.writer))
                timeouts = timeouts + 1 if write.refusal in ("lock-timeout", UNSAVED) else 0
                if write.refusal not in (None, "lock-timeout", UNSAVED, "wid-taken"):
                    history.judge()
                    history.fail(f"in a race, {write.writer} answered with {describe(write.pending.reply)}", write)

    def _work(self, name: str, number: int) -> tuple[str, str]:
        if self.work == "counter":
            return INCREMENT, "C"
        return ADD, f"{name if self.work == 'rows' else 'W'}_{number}"


@step("lock.judge")
class JudgeHistory(Step):
    """Waits for every write of `lock.race` and `lock.begin`, and checks the table against their answers. Then one
    more write has to succeed, with every file dated an hour back.
    """

    def run(self, scene: Scene) -> None:
        history = scene.part(History)
        history.judge()
        all_timed_out = all(write.refusal in ("lock-timeout", UNSAVED) for write in history.writes)
        backdate(scene)
        last = history.begin(MAIN, ADD, "last", _TIMEOUT_MS)
        history.judge()
        if last.refusal and scene.port.declares("lock-name"):
            history.fail(f"with no other writer at work, a write met {describe(last.pending.reply)}", last)
        if all_timed_out:
            raise Skip("a write has to get the lock, and each of this case's timed out")


def _holder(scene: Scene) -> str | None:
    holder = holder_of(scene.folder.read(LOCK) or b"")
    pids = {adapter.greeting.pid: name for name, adapter in scene.port.adapters.items()}
    return pids.get(holder.process.pid) if holder else None


def _pause(scene: Scene, name: str) -> None:
    scene.part(History).note(name, "gets SIGSTOP")
    scene.port.adapters[name].signal(signal.SIGSTOP)
    try:
        scene.port.pause(_PAUSE_SECONDS)
    finally:
        scene.port.adapters[name].signal(signal.SIGCONT)
    scene.part(History).note(name, "gets SIGCONT")


def _kill(scene: Scene, name: str) -> None:
    victims = [name]
    _end(scene, name)
    if not scene.port.declares("lock-file") or scene.folder.read(LOCK) == b"":
        # Only age will free this lock, and it may be aged only while nobody can be holding it.
        victims = list(scene.port.adapters)
        for other in set(victims) - {name}:
            _end(scene, other)
        backdate(scene)
    scene.port.start(*victims)


def _end(scene: Scene, name: str) -> None:
    import psutil

    pid = scene.port.adapters[name].greeting.pid
    scene.port.kill(name)
    scene.part(History).note(name, "gets SIGKILL")
    if not eventually(scene, lambda: not psutil.pid_exists(pid)):
        raise Skip(f"the port's pid {pid} outlives the adapter's command; start the port with `exec`")


@contextmanager
def _slow_reading(scene: Scene) -> Iterator[None]:
    """Reads the table before and after the block, through one descriptor."""
    history = scene.part(History)
    try:
        descriptor = os.open(scene.folder.path(TABLE), os.O_RDONLY)
    except FileNotFoundError:
        history.fail("a reader found no table")
    with open(descriptor, "rb", buffering=0) as file:
        before = file.read()
        if not before.endswith(b"\n"):
            history.fail(f"a reader saw a torn table, of {len(before)} bytes")
        yield
        file.seek(0)
        if file.read() != before:
            history.fail("the table changed under a reader that had it open, so it was not replaced by rename")
