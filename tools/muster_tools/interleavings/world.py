"""A folder and some processes, as one value, and what each single step does to it.

Two things are assumed: that a probe tells the truth, and that an empty lock grows stale only once its creator is gone.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from muster.core.lock import steps
from muster.core.lock.steps import LockFile, Step
from muster_tools.interleavings.writers import LOCK, End, Fill, Progress, older_writer, reference_writer

DEAD_PID = 99


class Setting(NamedTuple):
    """`lock` is what a dead process has left. The first `older` writers create their locks empty.

    With `sweeps`, a holder also clears away the guards that it finds.
    """

    writers: int = 3
    crashes: int = 2
    lock: bytes | None = None
    older: int = 0
    flock: bool = False
    sweeps: bool = False


class Contender(NamedTuple):
    progress: Progress
    links: int = 0
    holds: bool = False


class World(NamedTuple):
    """A lock file's time is the pid of its creator. A writer that has exited or crashed is None."""

    files: frozenset[tuple[str, LockFile]]
    table: bytes
    writers: tuple[Contender | None, ...]
    crashes_left: int
    acknowledged: frozenset[int] = frozenset()
    has_refused: bool = False

    def is_alive(self, pid: int) -> bool:
        return pid != DEAD_PID and self.writers[pid - 1] is not None

    def with_writer(self, pid: int, writer: Contender | None) -> "World":
        return self._replace(writers=(*self.writers[: pid - 1], writer, *self.writers[pid:]))


class Move(NamedTuple):
    pid: int
    step: Step
    answer: Any = None


def first_world(setting: Setting) -> World:
    files = [] if setting.lock is None else [(LOCK, LockFile(setting.lock, DEAD_PID))]
    writers = []
    for pid in range(1, setting.writers + 1):
        begin = partial(older_writer if pid <= setting.older else reference_writer, pid, setting.sweeps)
        writers.append(_past_private_steps(Contender(Progress(begin)), pid, setting))
    return World(frozenset(files), b"", tuple(writers), setting.crashes)


def moves(world: World, setting: Setting) -> Iterator[tuple[Move, World]]:
    for pid, writer in enumerate(world.writers, 1):
        if writer is None:
            continue
        step = writer.progress.step
        answer, following, writer = _take(step, world, pid, writer)
        if isinstance(step, End):
            yield Move(pid, step), following.with_writer(pid, None)
        else:
            writer = _past_private_steps(writer._replace(progress=writer.progress.after(answer)), pid, setting)
            yield Move(pid, step, answer), following.with_writer(pid, writer)
        if world.crashes_left:
            yield Move(pid, End("crash")), world._replace(crashes_left=world.crashes_left - 1).with_writer(pid, None)


def _past_private_steps(writer: Contender, pid: int, setting: Setting) -> Contender:
    """Takes the steps that others can neither notice nor change. A temporary table is named by its content."""
    progress = writer.progress
    while True:
        match progress.step:
            case steps.WriteDraft():
                content = b"%d\t0\t%d%s" % (pid, writer.links, b",flock" if setting.flock else b"")
                progress = progress.after(steps.Draft("", content))
            case steps.WriteTable(pieces):
                progress = progress.after(b"".join(pieces).decode())
            case steps.ListFolder() if not setting.sweeps:
                progress = progress.after(())
            case steps.ReadClock() | steps.Discard():
                progress = progress.after(0)
            case _:
                return Contender(progress, writer.links, writer.holds)


def _take(step: Step, world: World, pid: int, writer: Contender) -> tuple[Any, World, Contender]:
    files = dict(world.files)
    answer: Any = None
    match step:
        case steps.Look(name):
            file = files.get(name)
            is_stale = file and (file.content or not world.is_alive(file.modified_ns))
            return file._replace(age_ms=10**9) if file and is_stale else file, world, writer
        case steps.ListFolder():
            return tuple(sorted(files.keys() - {LOCK})), world, writer
        case steps.ReadTable():
            return world.table, world, writer
        case steps.JudgeProcess(process):
            return "alive" if world.is_alive(process.pid) else "dead", world, writer
        case steps.TryFlock(name):
            file = files.get(name)
            is_free = file and not (world.is_alive(file.modified_ns) and b"flock" in (file.content or b""))
            return "free" if is_free else "held", world, writer
        case steps.Rename(table):
            return None, world._replace(table=table.encode()), writer
        case End("acknowledge"):
            return None, world._replace(acknowledged=world.acknowledged | {pid}), writer
        case End("refuse"):
            return None, world._replace(has_refused=True), writer
        case steps.Link(draft, name):
            if answer := name not in files:
                files[name] = LockFile(draft.content, pid)
                writer = writer._replace(links=writer.links + 1, holds=writer.holds or name == LOCK)
        case Fill():
            files[LOCK] = LockFile(b"%d\t0\tolder" % pid, pid)
        case steps.Remove(name):
            files.pop(name, None)
            writer = writer._replace(holds=writer.holds and name != LOCK)
        case _:
            raise NotImplementedError(step)
    return answer, world._replace(files=frozenset(files.items())), writer
