"""`python own_network.py SOCKET ADDRESS COUNT COMMAND...` sets up a new network namespace, and becomes the command.

The namespace reaches nothing. Its one interface is loopback, which gets ADDRESS as a second address. A socket stays in
the namespace in which it was made, so COUNT of them are sent to SOCKET, for the suite to be a client in here.
"""

import fcntl
import os
import signal
import socket
import struct
import sys

_SET_FLAGS, _SET_ADDRESS, _UP = 0x8914, 0x8916, 1  # netdevice(7)


def main(suite: str, address: str, count: str, *command: str) -> None:
    sockets = [socket.socket() for _ in range(int(count))]
    fcntl.ioctl(sockets[0], _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    fcntl.ioctl(
        sockets[0], _SET_ADDRESS, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(address))
    )
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.connect(suite)
        socket.send_fds(sender, [b"sockets"], [each.fileno() for each in sockets])
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
