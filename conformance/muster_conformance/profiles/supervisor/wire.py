"""The suite's end of a connection, on which it can write anything, and reads only what the envelope allows."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from muster.core.connection import Connection, Side
from muster_conformance.errors import Mismatch
from muster_conformance.profiles.frames.pieces import Piece


class Wire:
    """`read` gives None if nothing has come, and `write` says how many bytes it took. Neither blocks."""

    def __init__(
        self, worker_id: str, side: Side, read: Callable[[], bytes | None], write: Callable[[bytes, int | None], int]
    ) -> None:
        self.write = write
        self.unheard: list[dict[str, Any]] = []
        self._read = read
        self._connection = Connection(worker_id, side)
        self._sent = 0

    @property
    def is_closed(self) -> bool:
        return self._connection.failure is not None

    def frames(self, pieces: Iterable[Piece]) -> list[bytes]:
        """Makes the frames for these pieces. Only a `message` takes a sequence number."""
        frames = []
        for piece in pieces:
            for _ in range(piece.times):
                frames.append(piece.frame(self._connection.worker_id, self._sent))
                self._sent += piece.message is not None
        return frames

    def listen(self) -> None:
        """Adds what has arrived to `unheard`, but no more than a case could want."""
        while not self.is_closed and len(self.unheard) < 10_000 and (chunk := self._read()) is not None:
            self.unheard += msgspec.to_builtins(self._connection.feed(chunk))
            if failure := self._connection.failure:
                raise Mismatch(f"the port wrote a bad frame ({failure.code}): {failure}")
            if not chunk:
                self._connection.end()
