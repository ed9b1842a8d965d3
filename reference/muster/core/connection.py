"""One end of a connection: it numbers what it sends, and checks the identity and order of what it receives."""

from typing import Any, Literal, get_args

from muster.core.frames import codec
from muster.core.frames.envelope import TYPES, VERSION, Down, Message, Up, type_name
from muster.core.refusal import Code, Refusal

Side = Literal["supervisor", "worker"]

_RECEIVES = {"supervisor": frozenset(get_args(Up)), "worker": frozenset(get_args(Down))}


class Connection:
    def __init__(self, worker_id: str, side: Side, limit: int = codec.DEFAULT_LIMIT) -> None:
        self.worker_id = worker_id
        self._incoming = _RECEIVES[side]
        self._limit = limit
        self._decoder = codec.Decoder(limit)
        self._sent = self.received = 0

    @property
    def failure(self) -> Refusal | None:
        return self._decoder.failure

    def send(self, name: str, request_id: str | None = None, /, **payload: Any) -> bytes:
        """Makes the next frame to write. A message that is refused uses no number (FRM-22)."""
        if TYPES.get(name) in self._incoming:  # FRM-21
            raise Refusal(Code.WRONG_DIRECTION, f"{name} is for the other side to send")
        envelope = {"version": VERSION, "type": name, "worker_id": self.worker_id, "request_id": request_id}
        frame = codec.encode({**envelope, "seq": self._sent, "payload": payload}, self._limit)
        self._sent += 1
        return frame

    def feed(self, chunk: bytes) -> list[Message]:
        """Returns the messages that this chunk completes, up to the first that does not belong here (FRM-7)."""
        messages = self._decoder.feed(chunk)
        worker_id, incoming = self.worker_id, self._incoming
        for seq, message in enumerate(messages, self.received):
            if message.seq != seq or message.worker_id != worker_id or type(message) not in incoming:
                # This replaces any failure that the decoder met later in the chunk, as the first one counts.
                self._decoder.failure = self._why_refused(message, seq)
                return messages[: seq - self.received]
        self.received += len(messages)
        return messages

    def end(self) -> Refusal:
        return self._decoder.end()

    def _why_refused(self, message: Message, seq: int) -> Refusal:
        name = type_name(type(message))
        if message.worker_id != self.worker_id:  # FRM-20
            return Refusal(Code.WRONG_WORKER, f"{name} names the worker {message.worker_id[:40]!r}")
        if type(message) not in self._incoming:  # FRM-21
            return Refusal(Code.WRONG_DIRECTION, f"{name} is for this side to send")
        return Refusal(Code.WRONG_SEQUENCE, f"{name} is not number {seq}")  # FRM-22
