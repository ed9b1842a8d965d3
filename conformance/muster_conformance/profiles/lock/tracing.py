"""Runs an adapter under strace, to hold, fail or kill it at a system call, and reads what it called."""

import re
import shutil
import signal
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from muster_conformance.errors import AdapterBroke, Skip
from muster_conformance.scenes.scene import TABLE, Scene

Point = Literal["probe", "proc", "break", "link", "flock", "read", "sync", "folder-sync", "rename", "unlink"]

# x86-64 has each of these; Arm has only those that end in `at`.
RENAMES = "rename", "renameat", "renameat2"
UNLINKS = "unlink", "unlinkat", "rmdir"
OPENS = "open", "openat", "openat2", "creat"
SYNCS = "fsync", "fdatasync"
WRITES = "write", "writev", "pwrite64", "pwritev", "pwritev2"
CALLS: dict[Point, tuple[str, ...]] = {
    "probe": ("kill",),
    "proc": OPENS,
    "break": UNLINKS + RENAMES,
    "link": ("link", "linkat"),
    "flock": ("flock",),
    "read": ("read", "readv", "pread64", "preadv", "preadv2"),
    "sync": SYNCS,
    "folder-sync": SYNCS,
    "rename": RENAMES,
    "unlink": UNLINKS,
}
# Caches that a runtime writes as it starts would meet our faults, and io_uring would hide calls from strace.
PLAIN_RUNTIME = {"PYTHONDONTWRITEBYTECODE": "1", "UV_USE_IO_URING": "0"}

_AN_HOUR_US = 3_600_000_000
_LINE = re.compile(r"^(\d+) +([\d.]+) (\w+)\((.*)$", re.MULTILINE)
_PATH = re.compile(r'"((?:[^"\\]|\\.)*)"|\d<((?:[^>\\]|\\.)*)>')


class SystemCall(NamedTuple):
    thread: str
    when: float
    name: str
    rest: str

    @property
    def files(self) -> list[str]:
        """The last part of each path among the arguments, whether given as text or as a descriptor."""
        arguments = self.rest.rpartition(") = ")[0] or self.rest
        return [(text or opened).rpartition("/")[2] for text, opened in _PATH.findall(arguments)]

    @property
    def subject(self) -> str:
        """The last part of its first path. The `at` calls put a folder's descriptor before that."""
        return next((text.rpartition("/")[2] for text, _ in _PATH.findall(self.rest) if text), "")

    @property
    def replaces_table(self) -> bool:
        return self.name in RENAMES and self.files[-1:] == [TABLE]


def parse_calls(log: str) -> list[SystemCall]:
    return [SystemCall(thread, float(when), name, rest) for thread, when, name, rest in _LINE.findall(log)]


class Tracer:
    def __init__(self, scene: Scene, name: str, at: Point | None, then: str, nth: int) -> None:
        if not shutil.which("strace"):
            raise Skip("strace is not installed")
        self._scene, self._name, self._nth = scene, name, nth
        self._targets = CALLS[at] if at else ()
        self._log = Path(scene.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="muster-trace-")), "log")
        self._is_holding = at is not None and then == "hold"

        shown = {*RENAMES, *UNLINKS, *OPENS, *SYNCS, *CALLS["link"], *(self._targets or WRITES)}
        command = ["strace", "-f", "-qq", "-y", "-ttt", "-s0", "-o", str(self._log), "-e", f"trace={_any_of(shown)}"]
        if at:
            # A hold ends when we kill strace, so it does not depend on how fast this machine is.
            action = {"hold": f"delay_enter={_AN_HOUR_US}", "kill": "signal=KILL"}.get(then, f"error={then}")
            command += ["-e", f"inject={_any_of(self._targets)}:{action}:when={nth}+"]
        for path in _paths(scene, at):
            command += ["-P", str(path)]
        try:
            scene.start(name, env=PLAIN_RUNTIME, wrapper=command)
        except AdapterBroke as broke:
            why = " ".join([f"{broke}.", *broke.details.values()])
            raise Skip(f"the adapter does not start under strace: {why}") from None

    def calls(self) -> list[SystemCall]:
        return parse_calls(self._log.read_text("ascii", "replace"))

    def struck(self) -> SystemCall | None:
        """The call at which the port was held, failed or killed. strace counts for each thread."""
        counts: Counter[tuple[str, str]] = Counter()
        for call in self.calls():
            counts[call.thread, call.name] += 1
            if call.name in self._targets and counts[call.thread, call.name] == self._nth:
                return call
        return None

    def held(self) -> SystemCall | None:
        return self.struck() if self._is_holding else None

    def sees_port(self) -> bool:
        return any(TABLE in call.rest or self._scene.path(".").name in call.files for call in self.calls())

    def let_go(self) -> None:
        self._is_holding = False
        self._scene.adapters[self._name].signal_leader(signal.SIGKILL)

    def story(self) -> Iterator[tuple[float, str]]:
        """The calls that belong in a timeline, each with its time."""
        for call in self.calls():
            if call.name in self._targets or (call.name not in WRITES and self._scene.variables["dir"] in call.rest):
                yield call.when, re.sub(r"AT_FDCWD(<[^>]*>)?, |\|O_CLOEXEC", "", f"  {call.name}({call.rest}")


def _any_of(names: Iterable[str]) -> str:
    return ",".join(f"?{name}" for name in sorted(names))  # `?` excuses a name that this processor lacks


def _paths(scene: Scene, at: Point | None) -> list[Path]:
    """The files that narrow down a point. Whatever lies beside the table may be a lock, in some format."""
    table = scene.path(TABLE)
    if at == "break":
        return [scene.path(f"{TABLE}.lock"), *(path for path in table.parent.rglob("*") if path != table)]
    if at == "proc":
        return [Path(scene.fill("/proc/${holder.pid}/stat"))]
    if at == "folder-sync":
        return [table.parent]
    return [table] if at == "read" else []
