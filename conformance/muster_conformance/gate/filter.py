"""Builds the seccomp filter: a classic BPF program that says, for each system call, whether the gate stops it.

The program reads a `struct seccomp_data` (seccomp(2)). A jump counts the instructions that it skips. The calls of
another instruction set, such as those of a 32-bit program, have other numbers and all go through unseen.
"""

import struct
from collections.abc import Mapping

from muster_conformance.gate.syscalls import Processor, Syscall

_NUMBER_OFFSET, _ARCH_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16
_ALLOW, _USER_NOTIF = 0x7FFF0000, 0x7FC00000


def build_filter(processor: Processor, stopped: Mapping[int, Syscall]) -> bytes:
    program = [_load(_ARCH_OFFSET), _if_equal(processor.audit_arch, skip=1), _return(_ALLOW), _load(_NUMBER_OFFSET)]
    for number, syscall in stopped.items():
        verdict = _verdict(syscall)
        program += [_if_equal(number, else_skip=len(verdict)), *verdict]
    return b"".join([*program, _return(_ALLOW)])


def _verdict(syscall: Syscall) -> list[bytes]:
    if syscall.only_if is None:
        return [_return(_USER_NOTIF)]
    argument, values = syscall.only_if
    program = [_load(_ARGUMENTS_OFFSET + 8 * argument)]  # its low half, as both processors are little-endian
    for value in values:
        program += [_if_equal(value, else_skip=1), _return(_USER_NOTIF)]
    return [*program, _return(_ALLOW)]


def _load(offset: int) -> bytes:
    return struct.pack("HBBI", 0x20, 0, 0, offset)  # BPF_LD | BPF_W | BPF_ABS


def _if_equal(value: int, skip: int = 0, else_skip: int = 0) -> bytes:
    return struct.pack("HBBI", 0x15, skip, else_skip, value)  # BPF_JMP | BPF_JEQ | BPF_K


def _return(action: int) -> bytes:
    return struct.pack("HBBI", 0x06, 0, 0, action)  # BPF_RET | BPF_K
