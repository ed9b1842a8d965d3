"""The program that starts each worker, and sees to it that the worker's whole tree of processes ends.

A supervisor runs this file once, as its launcher. For each tree the launcher forks a keeper, which costs no start of
an interpreter. The keeper starts the command, which is the tree's root, and is the subreaper of all that descends from
it. So a process that leaves the group, or loses its parent, is still the keeper's descendant (SUP-37, SUP-38).

What is kept true, whichever of the three dies:

- A keeper exits only when its tree is gone.
- If the supervisor dies, each keeper sees the end of its socket, and ends its tree.
- If a keeper dies, its tree falls to the launcher, which kills it, and only then lets the keeper's socket close.
- If all of them are killed at once, Linux kills the root's process group.

It imports nothing of Muster's, so that it starts quickly.
"""

import ctypes
import fcntl
import json
import math
import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import psutil

# What a supervisor may write to a keeper. END is TERMINATE now, and KILL when the grace period is over.
TERMINATE, KILL, END = b"T", b"K", b"E"

_LIBC = ctypes.CDLL(None)
_PR_SET_CHILD_SUBREAPER = 36
_MAX_DESCRIPTORS = 16
_POLL_SECONDS = 0.02


def run_launcher(requests: socket.socket) -> None:
    """Forks a keeper for each request, until the supervisor has closed the socket and every keeper has exited."""
    _become_subreaper()
    _handle_signals()
    child_exits = _watch_children()
    sockets_by_keeper: dict[int, int] = {}
    sources = [requests.fileno(), child_exits]
    while requests.fileno() in sources or sockets_by_keeper:
        if requests.fileno() in _wait_for(sources, child_exits, None):
            request, descriptors, _, _ = socket.recv_fds(requests, 1, _MAX_DESCRIPTORS)
            if not request:
                sources.remove(requests.fileno())
            elif descriptors:
                not_its_own = [requests.fileno(), *sockets_by_keeper.values()]
                if keeper := _fork_keeper(descriptors, not_its_own):
                    sockets_by_keeper[keeper] = os.dup(descriptors[0])
                for descriptor in descriptors:
                    os.close(descriptor)
        for keeper, status in _reap()[0].items():
            if (control := sockets_by_keeper.pop(keeper, None)) is not None:
                if status != 0:
                    _kill_orphans(spared=set(sockets_by_keeper))
                os.close(control)


def _kill_orphans(spared: set[int]) -> None:
    """Kills the tree of a keeper that has died, a generation at a time. `spared` has the keepers that live.

    A list of all descendants can miss one whose parent dies while it is made. A list of children cannot, since each
    stays ours until we reap it, and by then its own children are ours.
    """
    import psutil

    while _can_list_processes() and (orphans := {child.pid for child in psutil.Process().children()} - spared):
        for orphan in orphans:
            try:
                os.kill(orphan, signal.SIGKILL)
                os.waitpid(orphan, 0)
            except PermissionError:
                spared.add(orphan)


def _fork_keeper(descriptors: list[int], not_its_own: list[int]) -> int | None:
    """Returns the keeper's pid, or None if the system has no room for one."""
    control, order_pipe, *rest = descriptors
    try:
        if pid := os.fork():
            return pid
    except OSError as error:
        _tell(control, error=error.strerror)
        return None
    status = 1
    try:
        for descriptor in not_its_own:
            os.close(descriptor)
        _become_subreaper()
        with open(order_pipe, "rb") as pipe:
            order = json.load(pipe)
        child_exits = _watch_children()
        if root := _start_root(control, order, rest):
            _Keeper(control, root.pid, order["grace_seconds"], order["sees_our_death"]).keep(child_exits)
        status = 0
    finally:
        os._exit(status)


def _start_root(control: int, order: dict[str, Any], descriptors: list[int]) -> subprocess.Popen[bytes] | None:
    """Starts the command with the first of these descriptors. The others stay open for as long as the keeper lives."""
    stdin, stdout, stderr, *rest = descriptors
    inherited = dict(zip(order["inherited"], rest, strict=False))
    lifeline, _ = os.pipe()
    try:
        root = subprocess.Popen(
            order["command"],
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=order["cwd"],
            env=order["env"] | {name: str(descriptor) for name, descriptor in inherited.items()},
            pass_fds=[lifeline, *inherited.values()],
            start_new_session=True,
        )
    except OSError as error:
        _tell(control, error=f"{error.filename or order['command'][0]}: {error.strerror}")
        return None
    except ValueError as error:
        _tell(control, error=str(error))
        return None
    if sys.platform == "linux":
        # Only we hold the pipe's other end. Should we be killed, it closes, and the kernel signals the root's group.
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -root.pid)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    for descriptor in stdin, stdout, stderr, lifeline, *inherited.values():
        os.close(descriptor)
    _tell(control, pid=root.pid)
    return root


class _Keeper:
    """Watches one tree. It gets SIGTERM at most once, so that whatever cleans up after that signal can finish."""

    def __init__(self, control: int, root: int, grace_seconds: float, sees_supervisors_death: bool) -> None:
        self._control = control
        self._root = root
        self._grace_seconds = grace_seconds
        self._sees_supervisors_death = sees_supervisors_death
        self._has_root = self._has_group = True
        self._was_signalled = False
        self._terminate_at = self._kill_at = math.inf
        self._seen: list[psutil.Process] = []  # without a subreaper, an orphan is known only from an earlier look

    def keep(self, child_exits: int) -> None:
        """Returns when the tree is gone, or when all that is left of it refuses our signals."""
        sources = [self._control, child_exits]
        while self._has_members():
            now = time.monotonic()
            if now >= self._kill_at:
                reached, refused = self._signal(signal.SIGKILL)
                if not reached and (refused or not _can_list_processes()):
                    _tell(self._control, survivors=refused)
                    return
            elif now >= self._terminate_at and not self._was_signalled:
                self._signal(signal.SIGTERM)
                self._signal(signal.SIGCONT)  # a stopped process could not act on it
            is_ending = min(self._terminate_at, self._kill_at) < math.inf
            if self._control in _wait_for(sources, child_exits, _POLL_SECONDS if is_ending else None):
                self._obey(command := _read_byte(self._control))
                if not command:
                    sources.remove(self._control)

    def _obey(self, command: bytes) -> None:
        """Acts on a command of the supervisor's, or with an empty one, on the supervisor's death."""
        if command == TERMINATE:
            self._terminate_at = 0
        elif command == KILL:
            self._kill_at = 0
        elif command == END or not self._sees_supervisors_death:
            self._end_after(0)
        else:
            self._end_after_notice()

    def _end_after_notice(self) -> None:
        """Leaves a moment in which a worker can see that it is alone, or a pipeline can write its last output."""
        self._end_after(self._grace_seconds / 5)

    def _end_after(self, seconds: float) -> None:
        terminate_at = time.monotonic() + seconds
        self._terminate_at = min(self._terminate_at, terminate_at)
        self._kill_at = min(self._kill_at, terminate_at + self._grace_seconds)

    def _collect_exits(self) -> bool:
        """Reaps the children that have exited, reports the root's exit, and tells whether any child is left."""
        statuses, has_children = _reap()
        if self._has_root and self._root in statuses:
            self._has_root = False
            _tell(self._control, returncode=statuses[self._root], was_signalled=self._was_signalled)
            self._end_after_notice()
        return has_children

    def _has_members(self) -> bool:
        has_children = self._collect_exits()
        self._signal_group(0)
        return has_children or self._has_group or any(map(_may_be_running, self._seen))

    def _signal(self, number: int) -> tuple[list[int], list[int]]:
        """Returns the pids that the signal reached, and those that refused it.

        Parents get it before their children. A shell that saw its child die would go on to its next command.
        """
        self._seen = [process for process in dict.fromkeys([*_descendants(), *self._seen]) if _may_be_running(process)]
        self._collect_exits()  # a root that has just finished by itself must not count as signalled
        self._was_signalled = True
        if number == signal.SIGKILL:
            targets = self._seen
        else:  # the group gets it in one call, which no fork can slip through, and nobody gets it twice
            targets = [process for process in self._seen if _group_of(process.pid) != self._root]
        self._signal_group(number)
        return _send(number, targets)

    def _signal_group(self, number: int) -> None:
        """Once the group is empty its id may become a stranger's, so it is never signalled again (SUP-26)."""
        if self._has_group:
            try:
                os.killpg(self._root, number)
            except (ProcessLookupError, PermissionError):  # macOS gives EPERM for a group of zombies
                self._has_group = self._has_root


def _descendants() -> list["psutil.Process"]:
    """Lists this process's descendants, each after its parent. If /proc fails, a later look has to do (SUP-50)."""
    import psutil  # most trees end by themselves, and are spared its loading

    with suppress(OSError):
        return psutil.Process().children(recursive=True) if _can_list_processes() else []
    return []


def _may_be_running(process: "psutil.Process") -> bool:
    with suppress(OSError):
        return process.is_running()
    return True


def _can_list_processes() -> bool:
    """Tells whether /proc is that of our own pid namespace. The pids in any other would be strangers'."""
    return sys.platform != "linux" or os.path.realpath("/proc/self") == f"/proc/{os.getpid()}"


def _send(number: int, processes: list["psutil.Process"]) -> tuple[list[int], list[int]]:
    """Returns the live pids that the signal reached, and those that refused it. A reused pid is not signalled."""
    import psutil

    reached, refused = [], []
    for process in processes:
        try:
            is_alive = process.status() != psutil.STATUS_ZOMBIE
            process.send_signal(number)
            if is_alive:
                reached.append(process.pid)
        except psutil.AccessDenied:
            refused.append(process.pid)
        except (psutil.NoSuchProcess, OSError):  # after an error, SIGKILL is sent again
            pass
    return reached, refused


def _group_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getpgid(pid)
    return None


def _reap() -> tuple[dict[int, int], bool]:
    """Reaps each child that has exited (SUP-27). Returns their return codes, and whether any child is left."""
    returncodes = {}
    try:
        while (exited := os.waitpid(-1, os.WNOHANG))[0]:
            returncodes[exited[0]] = os.waitstatus_to_exitcode(exited[1])
    except ChildProcessError:
        return returncodes, False
    return returncodes, True


def _become_subreaper() -> None:
    if sys.platform == "linux":
        _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _handle_signals() -> None:
    """Installs handlers that only wake us. Each keeper inherits them.

    They also undo an inherited SIG_IGN, under which the system would throw exit statuses away. And they let us outlive
    a signal that is sent to every process of a service, since we have yet to end the tree.
    """
    for number in signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _watch_children() -> int:
    """Returns a descriptor that becomes readable when a child exits."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    return readable


def _wait_for(sources: list[int], child_exits: int, seconds: float | None) -> list[int]:
    """Returns those of `sources` that can be read. It empties `child_exits`, which only serves to wake us."""
    poll = select.poll()
    for source in sources:
        poll.register(source, select.POLLIN)
    ready = [source for source, _ in poll.poll(None if seconds is None else seconds * 1000)]
    if child_exits in ready:
        os.read(child_exits, 4096)
    return ready


def _read_byte(descriptor: int) -> bytes:
    with suppress(OSError):
        return os.read(descriptor, 1)
    return b""


def _tell(control: int, **news: object) -> None:
    with suppress(OSError):  # the supervisor may be dead
        os.write(control, json.dumps(news).encode() + b"\n")


if __name__ == "__main__":
    run_launcher(socket.socket(fileno=0))
