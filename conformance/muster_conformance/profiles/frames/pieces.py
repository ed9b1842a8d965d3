"""Builds the bytes that a case describes, and takes apart those that a port has written."""

import json
from typing import Any

import msgspec

from muster.core.frames.codec import HEADER, why_not_json
from muster_conformance.errors import Mismatch
from muster_conformance.scenes.pattern_checks import is_variable
from muster_conformance.steps.base import refuse_beside
from muster_conformance.text import shorten, visible

MARK = "muster-sample-text"


class Envelope(msgspec.Struct):
    """The keys that a pattern for a message may name (FRM-14)."""

    version: int
    type: str
    worker_id: str
    request_id: str | None
    seq: int
    payload: Any


class Piece(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Part of a stream. The frames chapter explains the fields."""

    hex: str | None = None
    body: str | None = None
    message: dict[str, Any] | None = None
    text: str = ""
    without: str = ""
    spelt: str | None = None
    before: str = ""
    after: str = ""
    size: int = 0
    keep: int | None = None
    times: int = 1

    @property
    def needs_sample(self) -> bool:
        return self.hex is None and self.body is None and self.message is None

    def frame(self, worker_id: str, seq: int, sample: Any = None) -> bytes:
        if self.hex is not None:
            return bytes.fromhex(self.hex)
        body = self._body(worker_id, seq, sample, self.text)
        if self.size:
            body = self._body(worker_id, seq, sample, self.text + "x" * (self.size - len(body)))
        return (HEADER.pack(len(body)) + body)[: self.keep]

    def _body(self, worker_id: str, seq: int, sample: Any, text: str) -> bytes:
        body = self.body
        if body is None:
            if self.message is not None:
                usual = {"version": 1, "type": "heartbeat", "worker_id": worker_id, "request_id": None, "seq": seq}
                sample = {**usual, "payload": {}, **self.message}
                sample.pop(self.without, None)
            body = compact(sample).replace(compact(MARK), compact(text) if self.spelt is None else self.spelt)
        return (self.before + body + self.after).encode(errors="surrogateescape")


def check_stream(stream: list[Any]) -> None:
    """Raises `ValueError` for a piece that is malformed. What a variable stands for is known only when a case runs."""
    for index, piece in enumerate(stream):
        try:
            if not is_variable(piece):
                _check_piece(msgspec.convert(piece, dict[str, Any]))
        except ValueError as error:
            raise ValueError(f"stream[{index}]: {error}") from None


def _check_piece(fields: dict[str, Any]) -> None:
    later = {name for name in Piece.__struct_fields__ if is_variable(fields.get(name))}
    piece = msgspec.convert({name: value for name, value in fields.items() if name not in later}, Piece)
    refuse_beside(
        fields.keys(), "hex", "body", "message", "text", "without", "spelt", "before", "after", "size", "keep"
    )
    refuse_beside(fields.keys(), "body", "message", "text", "without", "spelt", "size")
    refuse_beside(fields.keys(), "spelt", "text", "size")
    if "without" in fields and "message" not in fields:
        raise ValueError("`without` would be ignored, since there is no `message`")
    if piece.hex and "${" not in piece.hex:
        bytes.fromhex(piece.hex)


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def bodies(data: bytes) -> list[bytes]:
    """The body of each frame. A stream that does not come out even is the port's fault."""
    found = []
    while data:
        length = int.from_bytes(data[:4])
        if len(data) < 4 + length:
            raise Mismatch(f"the header {data[:4].hex(' ')} claims {length} bytes, and {len(data[4:])} follow")
        found.append(data[4 : 4 + length])
        data = data[4 + length :]
    return found


def value_of(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except (ValueError, RecursionError):
        details = {"where": visible(where)} if (where := why_not_json(body)) else {}
        raise Mismatch(f"this body is not UTF-8 JSON: {show_body(body)}", details) from None


def show_body(body: bytes) -> str:
    return visible(shorten(body.decode(errors="surrogateescape")))


def show_frame(frame: bytes) -> str:
    return f"[{frame[:4].hex(' ')}] {show_body(frame[4:])}"
