"""A folder and some processes, as one value, and what each single step does to it.

Two things are assumed: that a probe tells the truth, and that an empty lock grows stale only once its creator is gone.
"""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from muster.runtime.lockfiles import Sighting
from muster_tools.interleavings.writers import LOCK, Progress, Step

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


class Writer(NamedTuple):
    progress: Progress
    links: int = 0
    holds: bool = False


class World(NamedTuple):
    """A lock file's time is the pid of its creator. A writer that has exited or crashed is None."""

    files: frozenset[tuple[str, Sighting]]
    table: bytes
    writers: tuple[Writer | None, ...]
    crashes_left: int
    acknowledged: frozenset[int] = frozenset()
    has_refused: bool = False

    def is_alive(self, pid: int) -> bool:
        return pid != DEAD_PID and self.writers[pid - 1] is not None

    def with_writer(self, pid: int, writer: Writer | None) -> "World":
        return self._replace(writers=(*self.writers[: pid - 1], writer, *self.writers[pid:]))


class Move(NamedTuple):
    pid: int
    step: Step
    answer: Any = None


def first_world(setting: Setting) -> World:
    files = [] if setting.lock is None else [(LOCK, Sighting(setting.lock, DEAD_PID))]
    writers = tuple(Writer(Progress(pid, pid <= setting.older)) for pid in range(1, setting.writers + 1))
    return World(frozenset(files), b"", writers, setting.crashes)


def moves(world: World, setting: Setting) -> Iterator[tuple[Move, World]]:
    for pid, writer in enumerate(world.writers, 1):
        if writer:
            yield _advance(world, setting, pid, writer)
            if world.crashes_left:
                yield (
                    Move(pid, Step("crash")),
                    world._replace(crashes_left=world.crashes_left - 1).with_writer(pid, None),
                )


def _advance(world: World, setting: Setting, pid: int, writer: Writer) -> tuple[Move, World]:
    """Takes one step that others could notice, or be noticed by, and then any that are the writer's own affair."""
    step = writer.progress.step
    answer, world, writer = _perform(step, world, pid, writer)
    if step.kind in ("acknowledge", "refuse"):
        return Move(pid, step), world.with_writer(pid, None)
    progress = writer.progress.after(answer)
    if progress.step.kind == "draft":
        progress = progress.after(b"%d\t0\t%d%s" % (pid, writer.links, b",flock" * setting.flock))
    if progress.step.kind == "list" and not setting.sweeps:
        progress = progress.after(())
    return Move(pid, step, answer), world.with_writer(pid, Writer(progress, writer.links, writer.holds))


def _perform(step: Step, world: World, pid: int, writer: Writer) -> tuple[Any, World, Writer]:
    files = dict(world.files)
    answer: Any = None
    match step:
        case ("look", name):
            return files.get(name), world, writer
        case ("list", _):
            return tuple(sorted(os.path.basename(name) for name in files if name != LOCK)), world, writer
        case ("read", _):
            return world.table, world, writer
        case ("probe", other):
            return "alive" if world.is_alive(other) else "dead", world, writer
        case ("age", creator):
            return 0 if world.is_alive(creator) else 10**9, world, writer
        case ("flock", name):
            file = files.get(name)
            is_free = file and not (world.is_alive(file.modified_ns) and b"flock" in (file.content or b""))
            return "free" if is_free else "held", world, writer
        case ("rename", table):
            return None, world._replace(table=table), writer
        case ("acknowledge", _):
            return None, world._replace(acknowledged=world.acknowledged | {pid}), writer
        case ("refuse", _):
            return None, world._replace(has_refused=True), writer
        case ("link", (name, _)) | ("create", name):
            if answer := name not in files:
                files[name] = Sighting(step.subject[1] if step.kind == "link" else b"", pid)
                writer = writer._replace(links=writer.links + 1, holds=writer.holds or name == LOCK)
        case ("fill", name):
            files[name] = Sighting(b"%d\t0\tolder" % pid, pid)
        case ("remove", name):
            files.pop(name, None)
            writer = writer._replace(holds=writer.holds and name != LOCK)
        case _:
            raise NotImplementedError(step)
    return answer, world._replace(files=frozenset(files.items())), writer
