"""The suite's end of one gate: it receives the calls of one process tree, and answers them.

A call waits until it is answered, so whoever owns a gate has to keep receiving: in a loop of its own, or in the thread
that `serving` starts. The kernel does not say when a call that was let through has returned. The caller's next call
shows that, and `is_in_call` tells it otherwise.

Before Linux 5.19 a signal interrupts a waiting call, which then arrives a second time. The gate hides that: the owner
sees one call, and its answer goes to the second arrival. Only if the signal and the answer come at the same instant
is the call seen twice.
"""

import errno
import fcntl
import os
import platform
import secrets
import select
import signal
import socket
import struct
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from muster_conformance.errors import CaseEnded, Skip
from muster_conformance.gate import pidfds
from muster_conformance.gate.calls import Call
from muster_conformance.gate.filter import build_filter
from muster_conformance.gate.syscalls import OPTIONAL_KINDS, PROCESSORS, Kind, numbered

# From <linux/seccomp.h>. The number of an ioctl holds the size of its structure, so these layouts cannot change.
_NOTIFICATION = struct.Struct("=QI4xi12x6Q")  # id, thread, number, arguments
_RESPONSE = struct.Struct("=QqiI")  # id, value, error, flags
_RECEIVE, _SEND, _IS_VALID, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40082104
_CONTINUE = 1
_SYNC_WAKE_UP = 1

_OLDEST_KERNEL = 5, 5  # the first that can let a stopped call go on
_EXIT_MS = 5_000


class Gate:
    """Put `wrapper` before one command, start that, and serve the gate. `also` are optional kinds of call to stop."""

    def __init__(self, also: Collection[Kind] = ()) -> None:
        _require_support()
        processor = PROCESSORS[platform.machine()]
        passed = set(OPTIONAL_KINDS).difference(also)
        self._syscalls = {n: syscall for n, syscall in numbered(processor).items() if syscall.kind not in passed}
        self._filter = build_filter(processor, self._syscalls)
        address = f"muster-gate-{secrets.token_hex(16)}"
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.bind(f"\0{address}")
        self._socket.listen()
        enter = str(Path(__file__).with_name("enter.py"))
        self.wrapper = [sys.executable, "-I", "-S", enter, address, str(processor.seccomp)]
        self.listener = -1
        self.refusal: str | None = None
        self.wanted_io_uring = False
        # Each thread that has called, with a pidfd if it leads a process. A pidfd cannot come to mean a stranger.
        self.threads: dict[int, int | None] = {}
        self._waiting: dict[int, Call] = {}
        self._undelivered: dict[int, tuple[int, int, int]] = {}

    def receive(self) -> Call | None:
        """The next call, once `listener` is readable. None if there is nothing for the owner to decide."""
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self.listener, _RECEIVE, notification)
        except (FileNotFoundError, InterruptedError):  # a signal got to the caller first
            return None
        fields = _NOTIFICATION.unpack(notification)
        call = Call(fields[0], fields[1], self._syscalls[fields[2]], fields[3:])
        if call.thread not in self.threads:
            self._meet(call)
        earlier = self._waiting.get(call.thread)
        if earlier and (earlier.syscall, earlier.arguments) == (call.syscall, call.arguments):
            earlier.id = call.id
            if response := self._undelivered.pop(call.thread, None):
                self._respond(earlier, *response)
            return None
        self._waiting[call.thread] = call
        if call.syscall.kind == "io_uring":
            # Calls through a ring would pass unseen. Runtimes take this answer for an old kernel, and do without.
            self.wanted_io_uring = True
            self.fail(call, errno.ENOSYS)
            return None
        return call

    def allow(self, call: Call) -> None:
        """Lets the kernel carry out the call."""
        self._respond(call, 0, 0, _CONTINUE)

    def fail(self, call: Call, error: int) -> None:
        """The call has no effect, and fails with this errno."""
        self._respond(call, 0, -error, 0)

    def answer(self, call: Call, value: int) -> None:
        """The call has no effect, and returns this value."""
        self._respond(call, value, 0, 0)

    def is_in_call(self, call: Call) -> bool:
        """Whether a call that was let through may not have returned yet."""
        if self._waiting.get(call.thread, call) is not call:
            return False
        try:
            state = Path(f"/proc/{call.thread}/syscall").read_text().split()
        except OSError:
            return False
        return state == ["running"] or tuple(int(word, 16) for word in state[1:7]) == call.arguments

    def is_at_rest(self) -> bool:
        """Whether every thread that has called is asleep, and no call waits to be received.

        A thread that only waits for a processor is not asleep, so the answer does not depend on the machine's load.
        """
        for thread in list(self.threads):
            with suppress(OSError), FileIO(f"/proc/{thread}/stat") as file:
                if file.read(1024).rpartition(b") ")[2].startswith((b"R", b"D")):
                    return False
        poll = select.poll()
        poll.register(self.listener, select.POLLIN)
        return not any(events & select.POLLIN for _, events in poll.poll(0))

    @contextmanager
    def serving(self, decide: Callable[[Call], None]) -> Iterator[None]:
        """Meanwhile, a thread passes each call to `decide`, which answers it or keeps it for later."""
        stop, stopper = socket.socketpair()
        thread = threading.Thread(target=self._serve, args=(decide, stop.fileno()), daemon=True)
        with stop:
            try:
                thread.start()
                yield
            finally:
                stopper.close()
                thread.join()

    def why_not_started(self, broke: CaseEnded) -> Skip:
        """The reason to give when a program that starts without the gate does not start behind it."""
        why = " ".join([f"{broke}.", *broke.details.values()])
        if self.refusal is None and self.wanted_io_uring:
            return self.why_blind()
        return Skip(self.refusal or f"the adapter has to start with its system calls stopped, and {why}")

    def why_blind(self) -> Skip:
        """The reason to give when the program's work on its files has not shown at the gate."""
        means = "io_uring, " if self.wanted_io_uring else ""
        return Skip(
            "the port has to make its own system calls on the table, in a process that Muster starts and may inspect. "
            f"Its calls were not seen: they may go through {means}a container's daemon or another server"
        )

    def kill(self) -> None:
        """Ends each process that has called, also one that has left its process group, and waits until it has."""
        handles = [handle for handle in list(self.threads.values()) if handle is not None]
        for handle in handles:
            with suppress(ProcessLookupError):
                pidfds.send_signal(handle, signal.SIGKILL)
        for handle in handles:
            _has_exited(handle, _EXIT_MS)

    def forget_ended(self) -> None:
        """Frees what is kept for processes that have ended. A shell script starts thousands."""
        for thread, handle in list(self.threads.items()):
            if handle is None or _has_exited(handle, 0):
                self._forget(thread)

    def close(self) -> None:
        self.kill()
        for thread in list(self.threads):
            self._forget(thread)
        self._socket.close()
        if self.listener >= 0:
            os.close(self.listener)
            self.listener = -1

    def _serve(self, decide: Callable[[Call], None], stop: int) -> None:
        while self.listener < 0:
            if self.refusal or not _is_readable_before(self._socket.fileno(), stop):
                return
            self._accept()
        while _is_readable_before(self.listener, stop):
            if call := self.receive():
                decide(call)

    def _accept(self) -> None:
        with self._socket.accept()[0] as peer, suppress(ConnectionError):
            _, user, _ = struct.unpack("iII", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if user != os.geteuid():  # any user can connect to an abstract socket
                return
            peer.send(self._filter)
            reason, descriptors, _, _ = socket.recv_fds(peer, 1024, 1)
            if not descriptors:
                self.refusal = f"the kernel refuses to let the suite stop system calls (seccomp: {reason.decode()})"
                return
            self.listener = descriptors[0]
            os.set_inheritable(self.listener, False)
            with suppress(OSError):  # from Linux 6.6: caller and suite take turns on one core, which is far quicker
                fcntl.ioctl(self.listener, _SET_FLAGS, _SYNC_WAKE_UP)

    def _meet(self, call: Call) -> None:
        self.threads[call.thread] = None
        with suppress(OSError):  # only the first thread of a process has a pidfd
            self.threads[call.thread] = pidfds.open_process(call.thread)
            try:
                fcntl.ioctl(self.listener, _IS_VALID, struct.pack("Q", call.id))
            except FileNotFoundError:  # the caller has gone, so the pid may be a stranger's by now
                self._forget(call.thread)

    def _forget(self, thread: int) -> None:
        if (handle := self.threads.pop(thread)) is not None:
            os.close(handle)
            self._waiting.pop(thread, None)
            self._undelivered.pop(thread, None)

    def _respond(self, call: Call, value: int, error: int, flags: int) -> None:
        self._waiting.pop(call.thread, None)
        try:
            fcntl.ioctl(self.listener, _SEND, bytearray(_RESPONSE.pack(call.id, value, error, flags)))
        except FileNotFoundError:
            self._waiting[call.thread] = call
            self._undelivered[call.thread] = value, error, flags


def _require_support() -> None:
    if sys.platform != "linux" or platform.machine() not in PROCESSORS or sys.maxsize < 1 << 32:
        raise Skip("stopping a port at its system calls needs 64-bit Linux, on x86-64 or Arm")
    version = tuple(int(part) for part in platform.release().replace("-", ".").split(".")[:2])
    if version < _OLDEST_KERNEL:
        raise Skip(f"stopping a port at its system calls needs Linux 5.5 or later, and this is {platform.release()}")


def _is_readable_before(descriptor: int, stop: int) -> bool:
    """Waits for either. False also when the last process behind a listener has gone."""
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    poll.register(stop, select.POLLIN)
    events = dict(poll.poll())
    return stop not in events and bool(events[descriptor] & select.POLLIN)


def _has_exited(pidfd: int, milliseconds: int) -> bool:
    poll = select.poll()
    poll.register(pidfd, select.POLLIN)
    return bool(poll.poll(milliseconds))
