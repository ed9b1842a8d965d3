"""A worker's line to its supervisor. Threads serve it, so that it lives on while a turn blocks the event loop."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from muster.core.connection import Connection
from muster.core.frames.envelope import Message
from muster.core.supervisor.startup import DESCRIPTOR_VARIABLE, Startup


class Link:
    def __init__(self) -> None:
        """Reads the start-up record and closes its descriptor, connects, and says `ready` (SUP-33)."""
        try:
            with open(int(os.environ.pop(DESCRIPTOR_VARIABLE)), "rb") as descriptor:
                record = json.load(descriptor)
            startup = Startup(*(record[key] for key in Startup._fields))
        except (LookupError, OSError, ValueError):
            raise SystemExit("This program is a worker. It needs a supervisor: `muster serve --frames`.") from None
        self.trust = startup.trust
        self._connection = Connection(startup.worker_id, "worker")
        self._writing = threading.Lock()
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.connect(startup.socket)
        except OSError as error:
            raise SystemExit(f"The worker cannot reach its supervisor: {error}") from None
        self.send("ready", token=startup.token)
        threading.Thread(target=self._beat, args=(startup.heartbeat_ms / 1000,), daemon=True).start()

    def send(self, name: str, request_id: str | None = None, /, **payload: Any) -> None:
        """Blocks while the supervisor is behind, so a flood costs no memory. If it has gone, `messages` ends."""
        with self._writing, suppress(OSError):
            self._socket.sendall(self._connection.send(name, request_id, **payload))

    def messages(self) -> Iterator[Message]:
        """Yields the supervisor's messages, up to a bad frame or the end of the stream (SUP-32)."""
        with suppress(OSError):
            while not self._connection.failure and (chunk := self._socket.recv(1 << 16)):
                yield from self._connection.feed(chunk)

    def _beat(self, seconds: float) -> None:
        """Sends a heartbeat in each interval, whatever the agent is doing (SUP-33)."""
        while True:
            time.sleep(seconds)
            self.send("heartbeat")
