"""The system calls on a pidfd. Pythons that are built for older systems, as conda's are, have none of them in `os`."""

import ctypes

from muster_conformance.gate.calls import last_error, libc

NUMBERS = {"pidfd_send_signal": 424, "pidfd_open": 434, "pidfd_getfd": 438}  # the same on every processor


def open_process(pid: int) -> int:
    return _call("pidfd_open", pid, 0)


def send_signal(pidfd: int, signal: int) -> None:
    _call("pidfd_send_signal", pidfd, signal, 0, 0)


def duplicate(pidfd: int, descriptor: int) -> int:
    return _call("pidfd_getfd", pidfd, descriptor, 0)


def _call(name: str, *arguments: int) -> int:
    result: int = libc().syscall(*map(ctypes.c_long, (NUMBERS[name], *arguments)))
    if result < 0:
        raise last_error()
    return result
