"""Says which point a system call is: what it does, and to which kind of file.

Only calls that the port itself has to answer for are points. Whatever its runtime does to load code, to make threads or
to wake itself is not, since no program could survive the failure of that.
"""

import errno
import os
import re
from contextlib import suppress
from pathlib import Path

from muster_conformance.gate.calls import Call
from muster_conformance.gate.paths import Locator
from muster_conformance.scenes.variables import TABLE
from muster_conformance.sweeps.points import FOLDER, GUARD, LOCK, LOG, TEMPORARY

_CLONE_THREAD = 0x10000
_EPOLLET = 1 << 31
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT

# The first expression that fits a name in the folder gives its kind. A name that the spec does not know is temporary.
_IN_FOLDER = [
    (re.compile(expression, re.DOTALL), kind)
    for expression, kind in {
        re.escape(TABLE): TABLE,
        re.escape(LOCK): LOCK,
        re.escape(LOCK) + r"(\.break)+": GUARD,
        r"\.": FOLDER,
        r"(watcher|alerts)\.log.*": LOG,
        r"(results|workspaces|sessions|coplanner)": r"\1",
        r"results/.*\.(md|receipt-ok|auto-receipt)": r"results/*.\1",
        r"workspaces/[^/]+/\.(brief|taskname|workspace|retries|autoDelete|reportTo|reportFile)": r"workspaces/*/.\1",
        r"(workspaces|sessions)/[^/]+": r"\1/*/",
        r"(workspaces|sessions)/.+": r"\1/*/*",
        r"(results|coplanner)/.+": r"\1/*",
        r".*": TEMPORARY,
    }.items()
]
# What a process reads to learn who it is (LCK-20, LCK-27), and what it reads about others (LCK-6, SUP-37, SUP-38).
_IDENTITY = re.compile(r"/etc/machine-id|/proc/sys/kernel/random/boot_id|/proc/self(/(stat|ns/pid|timens_offsets))?")
_OTHERS = re.compile(r"/proc(/[0-9]+(/task/[0-9]+)?/(stat|environ|children))?/?")

_ERRORS = {
    **dict.fromkeys(["take", "create", "write", "link", "symlink", "mkdir", "rename", "bind"], errno.ENOSPC),
    **dict.fromkeys(["open", "socket", "socketpair", "pipe", "accept"], errno.EMFILE),
    **dict.fromkeys(["fork", "execve", "listen"], errno.ENOMEM),
    "lock": errno.ENOLCK,
}
_NAMES = {"pipe2": "pipe", "accept4": "accept", "vfork": "fork", "clone": "fork", "clone3": "fork"}


def error_for(call: str) -> int:
    """An error that a real system gives for this call, and that says nothing of whether a file exists."""
    return _ERRORS.get(call, errno.EIO)


class Sight:
    """With `start_up`, it sees only how the port learns who it is, which a process may do once and for all.

    Sockets count only with `spared`. A process whose command has that word is the suite's own, though the port has
    started it.
    """

    def __init__(self, folder: str | None, start_up: bool = False, spared: str = "") -> None:
        self._prefix = f"{folder}/"
        self._locator = Locator(folder, is_new=True) if folder else None
        self._start_up = start_up
        self._spared = os.fsencode(spared)

    def point_of(self, call: Call) -> tuple[str, str] | None:
        """The `call` and the `file` of a point."""
        try:
            return self._point_of(call)
        except OSError:  # a bad descriptor, or a caller that has been killed
            return None

    def _point_of(self, call: Call) -> tuple[str, str] | None:
        syscall = call.syscall
        if syscall.descriptor is None and not syscall.paths:
            return None if self._start_up else self._without_file(call)
        if syscall.kind == "stat" and not (syscall.paths and call.text(syscall.paths[0][1])):
            return None  # `fstat` does not fail on a local file, and the runtimes' own code counts on that
        path = self._path_of(call)
        if _IDENTITY.fullmatch(own := path.replace(f"/proc/{call.thread}/", "/proc/self/")):
            return (syscall.kind, own) if self._start_up else None
        if self._start_up or not self._locator:
            return None
        if path.startswith("socket:"):
            return ("send", "") if self._is_message(call) else None
        if _OTHERS.fullmatch(path):
            return syscall.kind, re.sub("[0-9]+", "*", path.removesuffix("/"))
        if path.startswith(self._prefix) and "/.." not in path:  # the usual spelling, for which no walk is needed
            name: str | None = os.path.normpath(path[len(self._prefix) :])
        elif syscall.descriptor is not None and not path.startswith(self._prefix[:-1]):
            name = None
        else:
            name = (self._locator.names(call) or [None])[-1]
        return _in_folder(call, name) if name else None

    def _path_of(self, call: Call) -> str:
        """The last file of the call, as the call spells it."""
        base, index = call.syscall.paths[-1] if call.syscall.paths else (call.syscall.descriptor, None)
        text = "" if index is None else call.text(index)
        return text if text or base is None else os.readlink(call.link_to(base)).removesuffix(" (deleted)")

    def _without_file(self, call: Call) -> tuple[str, str] | None:
        kind, name = call.syscall.kind, call.syscall.name
        if kind == "probe":
            return "probe", ""
        if kind not in ("socket", "process") or call.flags() & _CLONE_THREAD:
            return None
        return (_NAMES.get(name, name), "") if self._is_the_ports(call) else None

    def _is_message(self, call: Call) -> bool:
        """An event loop wakes itself by writing one byte to a socket, and that is no message."""
        name = call.syscall.name
        is_long = name == "writev" or (name in ("write", "sendto") and call.arguments[2] > 1)
        return is_long and bool(self._spared) and self._is_the_ports(call)

    def _is_the_ports(self, call: Call) -> bool:
        # A helper of the port's has the worker's command among its own arguments, further on.
        return self._spared not in Path(f"/proc/{call.thread}/cmdline").read_bytes().split(b"\0")[:4]


def misses_its_file(call: Call) -> bool:
    """Whether a call names a file that is not there."""
    if not call.syscall.paths:
        return False
    base, index = call.syscall.paths[-1]
    folder = f"/proc/{call.thread}/cwd" if base is None or call.integer(base) < 0 else call.link_to(base)
    with suppress(OSError):
        return not os.path.lexists(os.path.join(folder, call.text(index)))
    return False


def would_try_again(call: Call) -> bool:
    """Whether a writer that is told that its socket is full will come back by itself.

    One that blocks is never told so. And one that waits for an edge waits for ever, since the socket was never full.
    """
    number, folder = call.integer(0), Path(f"/proc/{call.thread}/fdinfo")
    try:
        flags = re.search(r"^flags:\s+([0-7]+)", (folder / str(number)).read_text(), re.MULTILINE)
        watched = re.findall(r"^tfd:\s+[0-9]+ events:\s+([0-9a-f]+)", _all_text(folder), re.MULTILINE)
    except OSError:
        return False
    is_blocking = not (flags and int(flags[1], 8) & os.O_NONBLOCK)
    return not is_blocking and not any(int(events, 16) & _EPOLLET for events in watched)


def _all_text(folder: Path) -> str:
    return "".join(file.read_text() for file in folder.iterdir())


def _in_folder(call: Call, name: str) -> tuple[str, str]:
    file = next(found.expand(kind) for pattern, kind in _IN_FOLDER if (found := pattern.fullmatch(name)))
    kind, flags = call.syscall.kind, call.flags() if call.syscall.kind == "open" else 0
    if file == LOCK and (kind in ("link", "symlink", "mkdir") or flags & os.O_EXCL):
        return "take", file
    return "create" if flags & _WRITING else kind, file
