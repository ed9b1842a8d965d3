"""The table's lock.

A lock file is removed only by its holder, or by the holder of its guard who has seen it abandoned. The guard is a
lock too. So whoever is about to remove a lock file knows that nobody else can, and that it is still the same one.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from muster.core.lock.holders import Standing, holder_of, is_self, may_break
from muster.core.refusal import Code, Refusal
from muster.core.registry.ownership import Process
from muster.runtime import lockfiles, processes
from muster.runtime.lockfiles import Sighting

LOCK, GUARD = ".lock", ".break"


class LockSettings(NamedTuple):
    stale_ms: int = 30_000
    timeout_ms: int = 10_000
    poll_ms: int = 25


class Held(NamedTuple):
    name: str
    content: bytes
    follows_a_crash: bool

    def is_intact(self) -> bool:
        seen = lockfiles.look(self.name)
        return seen is not None and seen.content == self.content

    def confirm(self) -> None:
        if not self.is_intact():
            raise Refusal(Code.LOCK_LOST, f"another program removed {self.name} while we held it; nothing was written")


class Lock(NamedTuple):
    table: str
    settings: LockSettings

    @contextmanager
    def held(self) -> Iterator[Held]:
        timeout, pause_ms = self.settings.timeout_ms / 1000, 1
        deadline = time.monotonic() + timeout
        while True:
            with self.attempt(self.table + LOCK) as outcome:
                if isinstance(outcome, Held):
                    yield outcome
                    return
            if (left := deadline - time.monotonic()) <= 0:
                raise Refusal(Code.LOCK_TIMEOUT, f"gave up after {timeout:g} s, and wrote nothing: {outcome}")
            time.sleep(min(pause_ms / 1000, left))
            pause_ms = max(1, min(2 * pause_ms, self.settings.poll_ms))  # most holders are done in a moment

    @contextmanager
    def attempt(self, name: str) -> Iterator[Held | str]:
        """One try for the lock or for a guard. Gives it, or else says what is in the way."""
        seen = lockfiles.look(name)
        if seen and (obstacle := self._why_wait(name, seen) or self._break(name, seen)):
            yield obstacle
            return
        with lockfiles.drafted(self.table) as draft:
            held = Held(name, draft.content, follows_a_crash=seen is not None)
            try:
                yield held if lockfiles.publish(draft, name) else f"other writers keep taking {name}"
            finally:
                with suppress(OSError):  # our work is done, and a lock without its flock will be broken
                    if held.is_intact():
                        lockfiles.remove(name)

    def _break(self, name: str, abandoned: Sighting) -> str | None:
        with self.attempt(name + GUARD) as guard:
            if not isinstance(guard, Held):
                return guard
            if lockfiles.look(name) == abandoned:
                lockfiles.remove(name)
        return None

    def _why_wait(self, name: str, seen: Sighting) -> str | None:
        if seen.content is None:
            return f"{name} cannot be read. If nothing is writing the table, remove it"
        holder = holder_of(seen.content)
        standing = _standing(holder.process) if holder else "nobody"
        if seen.content in lockfiles.held_here:
            standing = "alive"
        flock = lockfiles.flock_state(name) if holder and holder.keeps_flock else "unsaid"
        if may_break(standing, flock, lockfiles.age_ms(seen), self.settings.stale_ms):
            return None
        if holder is None:
            return f"{name} names no holder, and is not yet {self.settings.stale_ms / 1000:g} s old"
        unseen = ", which cannot be seen from here" if standing == "unknown" else ""
        return f"{name} is held by process {holder.process.pid}{unseen}. Remove the file only if that is no writer"


def _standing(holder: Process) -> Standing:
    return "self" if is_self(holder, processes.this_process()) else processes.liveness(holder)
