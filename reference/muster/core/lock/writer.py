"""One change to a table, as a sequence of steps. The store takes them on a real disk, and the search on a model of one.

How it works. A writer takes the lock by linking a complete file to `<table>.lock`. It then reads the table, changes it,
and renames the new one into place. If a lock is in the way, the writer judges its holder, and waits unless that is
gone. To break a lock it first takes that lock's **guard**, `<lock>.break`, which is a lock like any other.

What it keeps true:

- A lock file is removed only by its holder, or by the holder of its guard who has seen it abandoned. So whoever is
  about to remove one knows that nobody else can, and that it is still the same file (LCK-10).
- So at most one live writer holds the lock, and no acknowledged change is lost (LCK-2).
- A writer may die at any step. The table is then whole, old or new (LCK-15), and the next writer can go on (LCK-7).
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from muster.core.lock import steps
from muster.core.lock.holders import Flock, Standing, holder_of, is_self, may_break
from muster.core.lock.steps import LockFile, Steps, T
from muster.core.refusal import Code, Refusal
from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.numbers import parse_pid
from muster.core.registry.ownership import Process
from muster.core.registry.table import Table

LOCK = ".lock"  # LCK-3
GUARD = ".break"  # LCK-22


class LockSettings(NamedTuple):
    stale_ms: int = 30_000
    timeout_ms: int = 10_000
    poll_ms: int = 25


class Held(NamedTuple):
    """A lock file that this writer has created."""

    name: str
    content: bytes
    follows_a_crash: bool

    def is_intact(self) -> Steps[bool]:
        seen: LockFile | None = yield steps.Look(self.name)
        return seen is not None and seen.content == self.content


def read_table() -> Steps[Table]:
    """Reads the table. Only a missing file is an empty one (LCK-14): any other `OSError` reaches the caller."""
    try:
        table: Table = yield steps.ReadTable()
    except FileNotFoundError:
        return Table()
    return table


class Writer(NamedTuple):
    """`table` is the path to which every name of the table leads. A writer that `sweeps` does so after no crash too."""

    table: str
    me: Process
    settings: LockSettings
    sweeps: bool

    def update(self, change: Callable[[Table], Table]) -> Steps[Table]:
        """Tries for the lock until it has made the change, or the time is up (LCK-8, LCK-36)."""
        deadline, pause_ms = (yield steps.ReadClock()) + self.settings.timeout_ms, 1
        while True:
            outcome = yield from self._try(self.table + LOCK, lambda held: self._change(held, change))
            if isinstance(outcome, Table):
                return outcome
            if (left_ms := deadline - (yield steps.ReadClock())) <= 0:
                seconds = self.settings.timeout_ms / 1000
                raise Refusal(Code.LOCK_TIMEOUT, f"gave up after {seconds:g} s, and wrote nothing: {outcome}")
            yield steps.Pause(min(pause_ms, left_ms))
            pause_ms = max(1, min(2 * pause_ms, self.settings.poll_ms))  # most holders are done in a moment

    def _change(self, held: Held, change: Callable[[Table], Table]) -> Steps[Table]:
        """Decides the change under the lock, on the bytes just read (LCK-1), and saves it or raises (LCK-30)."""
        if held.follows_a_crash or self.sweeps:
            with suppress(OSError):  # the change does not depend on it
                yield from self._sweep()
        before = yield from read_table()
        if foreign := foreign_format(before):  # LCK-24
            raise Refusal(Code.NOT_A_TABLE, f"{self.table}: {foreign}")
        after = change(before)
        if after.pieces() != before.pieces():
            temporary = yield steps.WriteTable(after.pieces())
            try:
                if not (yield from held.is_intact()):  # LCK-32: older writers break live locks by their age
                    lost = f"another program removed {held.name} while we held it; nothing was written"
                    raise Refusal(Code.LOCK_LOST, lost)
                yield steps.Rename(temporary)
            finally:
                yield steps.Discard(temporary)
        return after

    def _try(self, name: str, work: Callable[[Held], Steps[T]]) -> Steps[T | str]:
        """Tries once for the lock or a guard, and does the work under it. If it fails, it says what is in the way."""
        seen: LockFile | None = yield steps.Look(name)
        if seen and (obstacle := (yield from self._why_wait(name, seen)) or (yield from self._break(name, seen))):
            return obstacle
        draft: steps.Draft = yield steps.WriteDraft()  # LCK-11: a lock is born complete
        held = Held(name, draft.content, follows_a_crash=seen is not None)
        try:
            if not (yield steps.Link(draft, name)):
                return f"other writers keep taking {name}"
            return (yield from work(held))
        finally:
            with suppress(OSError):  # LCK-17: the work is done, and a lock without its flock will be broken
                if (yield from held.is_intact()):  # LCK-12: a writer releases its own lock, and no other
                    yield steps.Remove(name)
            yield steps.Discard(draft.name)

    def _why_wait(self, name: str, seen: LockFile) -> Steps[str | None]:
        """Says why the lock may not be broken, or returns None if it may."""
        if seen.content is None:  # LCK-31
            return f"{name} cannot be read. If nothing is writing the table, remove it"
        standing: Standing = "nobody"  # LCK-9: "nobody" and "self" are the two ways to have no holder
        flock: Flock = "unsaid"
        if holder := holder_of(seen.content):
            if is_self(holder.process, self.me):
                standing = "alive" if seen.is_held_here else "self"  # LCK-13
            else:
                standing = yield steps.JudgeProcess(holder.process)
            if holder.keeps_flock:  # LCK-23
                flock = yield steps.TryFlock(name)
        if may_break(standing, flock, seen.age_ms, self.settings.stale_ms):
            return None
        if holder is None:
            return f"{name} names no holder, and is not yet {self.settings.stale_ms / 1000:g} s old"
        unseen = ", which cannot be seen from here" if standing == "unknown" else ""
        return f"{name} is held by process {holder.process.pid}{unseen}. Remove the file only if that is no writer"

    def _break(self, name: str, abandoned: LockFile) -> Steps[str | None]:
        """Takes the guard, looks again, and removes only the lock that was judged (LCK-10, LCK-22)."""

        def remove_if_unchanged(_: Held) -> Steps[None]:
            seen: LockFile | None = yield steps.Look(name)
            if seen and (seen.content, seen.modified_ns) == (abandoned.content, abandoned.modified_ns):
                yield steps.Remove(name)

        return (yield from self._try(name + GUARD, remove_if_unchanged))

    def _sweep(self) -> Steps[None]:
        """Removes what dead writers have left (LCK-34). A guard can be removed safely only by taking it."""
        for path in (yield steps.ListFolder()):
            ending = path.removeprefix(self.table)
            with suppress(OSError):
                if (found := re.match(r"\.tmp-([0-9]+)-", ending)) and (pid := parse_pid(found[1])):
                    if (yield steps.JudgeProcess(Process(pid))) == "dead":
                        yield steps.Remove(path)
                elif ending.endswith(GUARD) and ending.replace(GUARD, "") == LOCK:
                    yield from self._try(path, _do_nothing)


def _do_nothing(_: Held) -> Steps[None]:
    yield from ()
