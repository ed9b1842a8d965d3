"""Looks at, and acts through, the open files of a process that waits at the gate.

A `flock` or `fcntl` that would block must not be let through, or the kernel and not the suite would choose who goes
next. So the suite first tries for the same lock itself.
"""

import fcntl
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from muster_conformance.gate import pidfds
from muster_conformance.gate.calls import Call
from muster_conformance.gate.syscalls import F_OFD_GETLK, F_OFD_SETLKW, F_SETLKW

_RANGE = struct.Struct("hhqqi4x")  # struct flock: type, whence, start, length, pid


class LockRequest(msgspec.Struct, frozen=True):
    """`span` is the whence, start and length of an `fcntl` lock, and None for a `flock`."""

    releases: bool
    is_shared: bool
    blocks: bool
    span: tuple[int, int, int] | None

    def is_contended(self, path: str) -> bool:
        """Whether a lock that is in the way of this one is held on the file."""
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            if self.span is None:
                fcntl.flock(descriptor, (fcntl.LOCK_SH if self.is_shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # a fork by another thread could outlast the close
                return False
            wanted = _RANGE.pack(fcntl.F_RDLCK if self.is_shared else fcntl.F_WRLCK, *self.span, 0)
            found: int = _RANGE.unpack(fcntl.fcntl(descriptor, F_OFD_GETLK, wanted))[0]
            return found != fcntl.F_UNLCK
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)


def lock_request(call: Call) -> LockRequest:
    """What a call of the kind `lock` asks for."""
    command = call.integer(1)
    if call.syscall.name == "flock":
        blocks = not command & fcntl.LOCK_NB
        return LockRequest(bool(command & fcntl.LOCK_UN), bool(command & fcntl.LOCK_SH), blocks, None)
    kind, whence, start, length, _ = _RANGE.unpack(call.memory(2, _RANGE.size))
    blocks = command in (F_SETLKW, F_OFD_SETLKW)
    return LockRequest(kind == fcntl.F_UNLCK, kind == fcntl.F_RDLCK, blocks, (whence, start, length))


def holds_lock(call: Call) -> bool:
    """Whether the descriptor of a call of the kind `lock` has a lock already."""
    return "\nlock:" in Path(f"/proc/{call.thread}/fdinfo/{call.integer(0)}").read_text()


@contextmanager
def borrowed(thread: int, descriptor: int) -> Iterator[int]:
    """A duplicate of the thread's descriptor, which shares its offset and its `flock`. Some containers forbid this."""
    leader = re.findall(rb"^Tgid:\s*(\d+)", Path(f"/proc/{thread}/status").read_bytes(), re.MULTILINE)[0]
    process = pidfds.open_process(int(leader))
    try:
        duplicate = pidfds.duplicate(process, descriptor)
    finally:
        os.close(process)
    try:
        yield duplicate
    finally:
        os.close(duplicate)


def write_half(call: Call) -> int:
    """Does the first half of a `write` in the caller's place, as a disk that fills up would. Returns its size."""
    with borrowed(call.thread, call.integer(0)) as descriptor:
        return os.write(descriptor, call.memory(1, (call.arguments[2] + 1) // 2))
