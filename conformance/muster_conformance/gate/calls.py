"""A system call that waits at the gate, and what it asks for.

The kernel gives the gate six numbers. Text and structures are read from the caller's memory, which the suite may do
because the caller is its descendant. The caller may be killed at any moment, so every reading can raise `OSError`.
"""

import ctypes
import os
import struct
from functools import cache

import msgspec

from muster_conformance.gate.syscalls import Syscall

_PAGE = 4096
_PATH_MAX = 4096
_AT_SYMLINK_NOFOLLOW = 0x100


class Call(msgspec.Struct, eq=False):
    """`id` is the kernel's name for this waiting call. `thread` is the caller's id, as the suite sees it."""

    id: int
    thread: int
    syscall: Syscall
    arguments: tuple[int, ...]

    def integer(self, index: int) -> int:
        """An argument whose type is `int`. The upper half of its register means nothing."""
        return ((self.arguments[index] & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000

    def memory(self, index: int, size: int) -> bytes:
        """The bytes at which an argument points."""
        return _read_memory(self.thread, self.arguments[index], size)

    def text(self, index: int) -> str:
        """The string at which an argument points. A null pointer is the empty string."""
        address, found = self.arguments[index], b""
        while address and len(found) < _PATH_MAX:
            # The next page may not exist, so no reading crosses into it unless the string does.
            piece = _read_memory(self.thread, address, min(256, _PAGE - address % _PAGE))
            end = piece.find(0)
            if end >= 0:
                return os.fsdecode(found + piece[:end])
            address, found = address + len(piece), found + piece
        return ""

    def flags(self) -> int:
        """The `O_` flags of a call that opens a file, the `CLONE_` flags of a clone, or the `AT_` flags of another."""
        syscall = self.syscall
        if syscall.flags is not None:
            return self.integer(syscall.flags)
        if syscall.name == "creat":
            return os.O_CREAT | os.O_WRONLY | os.O_TRUNC
        if syscall.name == "openat2":
            return int.from_bytes(self.memory(2, 8), "little")
        if syscall.name == "clone3":
            return int.from_bytes(self.memory(0, 8), "little")
        return 0

    def follows_link(self) -> bool:
        """Whether the call means the target, if its path names a symbolic link."""
        forbidding = os.O_NOFOLLOW | os.O_EXCL if self.syscall.kind == "open" else _AT_SYMLINK_NOFOLLOW
        return self.syscall.follows and not self.flags() & forbidding

    def link_to(self, index: int) -> str:
        """A path by which the suite can reach the file of the descriptor in that argument."""
        return f"/proc/{self.thread}/fd/{self.integer(index)}"


@cache
def libc() -> ctypes.CDLL:
    library = ctypes.CDLL(None, use_errno=True)
    vector = ctypes.c_char_p, ctypes.c_ulong
    library.process_vm_readv.argtypes = ctypes.c_int, *vector, *vector, ctypes.c_ulong
    return library


def last_error() -> OSError:
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


_iovec = struct.Struct("PN").pack


def _read_memory(thread: int, address: int, size: int) -> bytes:
    buffer = (ctypes.c_char * size)()
    if libc().process_vm_readv(thread, _iovec(ctypes.addressof(buffer), size), 1, _iovec(address, size), 1, 0) < 0:
        raise last_error()
    return buffer.raw
