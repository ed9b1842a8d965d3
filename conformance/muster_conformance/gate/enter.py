"""`python enter.py SOCKET SECCOMP COMMAND...` puts itself behind a gate, and then becomes the command.

It fetches the filter from the gate's socket, and answers with the filter's listener, or with the reason why the kernel
gave none. SECCOMP is the number of that system call. This runs before every gated program, so it imports little.
"""

import ctypes
import errno
import os
import signal
import socket
import struct
import sys

_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38
_SET_MODE_FILTER = 1
_NEW_LISTENER = 1 << 3
_WAIT_KILLABLE_RECV = 1 << 5  # from Linux 5.19: a signal does not interrupt a call that the gate holds


def install(seccomp: int, program: bytes) -> int:
    """Installs the filter on this process, and returns its listener."""
    libc, word = ctypes.CDLL(None, use_errno=True), ctypes.c_ulong
    libc.prctl(_PR_SET_PDEATHSIG, word(signal.SIGKILL), word(0), word(0), word(0))
    libc.prctl(_PR_SET_NO_NEW_PRIVS, word(1), word(0), word(0), word(0))  # in place of a privilege
    instructions = ctypes.create_string_buffer(program)
    sock_fprog = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    for flags in _NEW_LISTENER | _WAIT_KILLABLE_RECV, _NEW_LISTENER:
        listener: int = libc.syscall(word(seccomp), word(_SET_MODE_FILTER), word(flags), sock_fprog)
        if listener >= 0:
            return listener
        if ctypes.get_errno() != errno.EINVAL:
            break
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def main(address: str, seccomp: str, *command: str) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as gate:
        gate.connect(f"\0{address}")
        try:
            listener = install(int(seccomp), gate.recv(1 << 16))
        except OSError as error:
            gate.send(str(error.strerror).encode())
            gate.recv(1)  # so that the gate has the reason by the time that the suite sees us exit
            sys.exit(1)
        # Not `send_fds`, which imports a module in Python 3.14: until the gate has the listener, no file can be opened.
        gate.sendmsg([b"listener"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))])
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"cannot start {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main(*sys.argv[1:])
