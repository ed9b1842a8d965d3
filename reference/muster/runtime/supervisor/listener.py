"""The socket on which a supervisor waits for one worker."""

import asyncio
import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

# A socket's whole path has at most 103 bytes on macOS (SUP-9).
_LONGEST_FOLDER = 80


@contextmanager
def private_listener(folder: str | None, on_peer: Callable[[int], None]) -> Iterator[str]:
    """Listens in a new folder that no other user can enter (SUP-9), and gives the socket's path.

    `on_peer` takes over the descriptor of each connection. On exit, the socket and the folder are removed (SUP-27).
    """

    def accept() -> None:
        with suppress(OSError):
            on_peer(listener.accept()[0].detach())

    if not folder:
        folder = tempfile.gettempdir() if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER else "/tmp"
    loop = asyncio.get_running_loop()
    with ExitStack() as stack:
        private = tempfile.mkdtemp(prefix="muster-", dir=folder)
        stack.callback(shutil.rmtree, private, ignore_errors=True)
        path = os.path.abspath(f"{private}/socket")
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.setblocking(False)
        listener.bind(path)  # raises if the path is too long (SUP-44)
        listener.listen()
        loop.add_reader(listener, accept)
        stack.callback(loop.remove_reader, listener)
        yield path
