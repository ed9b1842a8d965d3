"""Steps that make, date and inspect the lock file and the table, as the port's neighbours would."""

import fcntl
import os
import stat
import time
from collections.abc import Set
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from muster_conformance.errors import Mismatch, NotApplicable, Skip
from muster_conformance.scenes.conversation import MAIN
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import Step, step
from muster_conformance.steps.base import refuse_beside
from muster_conformance.steps.polling import eventually

LOCK = "${path}.lock"


class Owner(NamedTuple):
    user: int
    group: int


STRANGER = Owner(1234, 5678)


@step("lock.hold")
class Hold(Step):
    """Takes the lock, as soon as it is free, for a process that stays alive. Or puts `content` in it, dates it
    `age_ms` ago, and keeps a `flock` of that kind on it.
    """

    content: str | None = None
    age_ms: int = 0
    flock: Literal["exclusive", "shared"] | None = None
    path: str = LOCK

    def run(self, scene: Scene) -> None:
        scene.port.need_shared_pids()
        path, draft = scene.folder.path(self.path), scene.folder.path("suite's draft")
        live = f"{os.getpid()}\t{time.time_ns() // 1_000_000}\t{os.urandom(8).hex()}\n"
        content = scene.folder.content(live if self.content is None else self.content)
        file = scene.cleanup.enter_context(draft.open("wb", buffering=0))
        file.write(content)
        if self.flock:
            fcntl.flock(file, fcntl.LOCK_SH if self.flock == "shared" else fcntl.LOCK_EX)
        os.utime(draft, (time.time() - self.age_ms / 1000,) * 2)

        def is_taken() -> bool:
            with suppress(FileExistsError):
                os.link(draft, path)
                return True
            return False

        if not eventually(scene, is_taken):
            raise Mismatch(f"the port does not let go of {path.name}")
        draft.unlink()
        scene.observer.file.note_suites_lock()
        scene.folder.remembered[str(path)] = content
        flock = f", with its flock {self.flock}" if self.flock else ""
        scene.transcript.note(f"create {path}, {self.age_ms / 1000:g} s old{flock}", content)


@step("lock.release")
class Release(Step):
    """Removes the lock that `lock.hold` made, which must still be there."""

    path: str = LOCK

    def run(self, scene: Scene) -> None:
        path = scene.folder.path(self.path)
        if scene.folder.read(self.path) != scene.folder.remembered[str(path)]:
            raise Mismatch(f"the port broke {path.name} while its holder was alive")
        path.unlink()
        scene.transcript.note(f"release {path}")


@step("lock.token")
class CheckToken(Step):
    """Checks that a lock names the adapter `on`, and has a nonce that no earlier `lock.token` has seen."""

    on: str = MAIN
    path: str = LOCK

    def run(self, scene: Scene) -> None:
        if self.path == LOCK and scene.folder.read(LOCK) is None:
            raise Skip("the port has to lock by creating <table>.lock (LCK-3), for the content of that to be judged")
        name, content = scene.folder.path(self.path).name, (scene.folder.read(self.path) or b"").decode("latin-1")
        scene.expect({"$regex": f"{scene.port.adapters[self.on].greeting.pid}\t[^\t\n]*\t[^\t\n]+\n?"}, content, name)
        nonce, seen = content.split("\t")[2].rstrip("\n").partition(",")[0], scene.part(_nonces)
        if nonce in seen:
            raise Mismatch(f"{name} has the nonce {nonce!r}, and so had an earlier lock file")
        seen.add(nonce)


def _nonces(_: Scene) -> set[str]:
    return set()


@step("lock.backdate")
class Backdate(Step):
    """Dates everything in the folder an hour back, to the same instant each time."""

    def run(self, scene: Scene) -> None:
        backdate(scene)


def backdate(scene: Scene) -> None:
    for path in scene.folder.path(".").rglob("*"):
        with suppress(FileNotFoundError):
            os.utime(path, (scene.part(_an_hour_ago),) * 2, follow_symlinks=False)
    scene.transcript.note("date every file an hour back")


def _an_hour_ago(_: Scene) -> float:
    return time.time() - 3600


@step("lock.mode")
class Mode(Step):
    """Gives a file or a folder the octal mode `set`, or matches its mode against `expect`."""

    set: str | None = None
    expect: Any = None
    path: str = "${path}"

    def validate(self, given: Set[str]) -> None:
        refuse_beside(given, "set", "expect")
        super().validate(given)

    def run(self, scene: Scene) -> None:
        path = scene.folder.path(self.path)
        mode = stat.S_IMODE(path.stat().st_mode)
        if self.set is None:
            scene.expect(self.expect, f"{mode:03o}", f"the mode of {path.name}")
        else:
            path.chmod(int(self.set, 8))
            if path.is_dir():  # or it could not be emptied afterwards
                scene.cleanup.callback(path.chmod, mode)
            scene.transcript.note(f"chmod {self.set} {path}")


@step("lock.chown")
class Chown(Step):
    """Gives the table to a user and a group that are not the port's, or with `check` sees that it is still theirs. With
    `group_only`, it checks only the group.
    """

    check: bool = False
    group_only: bool = False

    def run(self, scene: Scene) -> None:
        path = scene.folder.path("${path}")
        if self.check:
            scene.expect(STRANGER.group, path.stat().st_gid, "the table's group")
            if not self.group_only:
                scene.expect(STRANGER.user, path.stat().st_uid, "the table's owner")
            return
        scene.port.need_shared_pids()  # a container may have users of its own too
        try:
            os.chown(path, *STRANGER)
        except OSError:
            raise NotApplicable("the system lets only root give a file away") from None
        scene.transcript.note(f"chown {STRANGER.user}:{STRANGER.group} {path}")
