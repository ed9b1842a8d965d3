"""A private socket, open until the process that holds the token has connected."""

import asyncio
import os
import secrets
import shutil
import socket
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress

from muster.core.connection import Connection
from muster.core.frames.envelope import Message, Ready
from muster.runtime.supervisor.channel import Channel, Receiver

# A socket's whole path has at most 103 bytes on macOS.
_LONGEST_FOLDER = 80


class Listener:
    """Hands `admit` the first peer whose first message is `ready` with the token. Any other is dropped."""

    def __init__(self, worker_id: str, folder: str | None, admit: Receiver) -> None:
        self.token = secrets.token_hex(32)
        self.last_objection = ""
        self._worker_id = worker_id
        self._admit = admit
        self._peers: set[Channel] = set()
        loop = asyncio.get_running_loop()
        with ExitStack() as stack:
            private = tempfile.mkdtemp(prefix="muster-", dir=folder or _short_temp_folder())
            stack.callback(shutil.rmtree, private, ignore_errors=True)
            self.path = os.path.abspath(f"{private}/socket")
            self._socket = stack.enter_context(socket.socket(socket.AF_UNIX))
            self._socket.setblocking(False)
            self._socket.bind(self.path)
            self._socket.listen()
            loop.add_reader(self._socket, self._accept)
            stack.callback(loop.remove_reader, self._socket)
            stack.callback(self._drop_peers)
            self.close: Callable[[], None] = stack.pop_all().close

    def _accept(self) -> None:
        with suppress(OSError):
            peer, _ = self._socket.accept()
            self._peers.add(Channel(peer, Connection(self._worker_id, "supervisor"), self._examine))

    def _examine(self, peer: Channel, messages: list[Message]) -> None:
        if not (messages or peer.connection.failure):
            return
        self._peers.remove(peer)
        if messages and self._has_token(messages[0]):
            self.close()
            self._admit(peer, messages[1:])
        else:
            self.last_objection = "it did not begin with the token" if messages else str(peer.connection.failure)
            peer.close()

    def _has_token(self, message: Message) -> bool:
        if not isinstance(message, Ready):
            return False
        return secrets.compare_digest(message.payload.token.encode(), self.token.encode())

    def _drop_peers(self) -> None:
        while self._peers:
            self._peers.pop().close()


def _short_temp_folder() -> str:
    usual = tempfile.gettempdir()
    return usual if len(os.fsencode(usual)) <= _LONGEST_FOLDER else "/tmp"
