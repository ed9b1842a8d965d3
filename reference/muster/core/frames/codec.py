"""Turns messages into frames, and a stream of bytes back into messages."""

import struct
from typing import Any

import msgspec

from muster.core import grammar
from muster.core.frames.envelope import Message, validate
from muster.core.refusal import Code, Refusal

DEFAULT_LIMIT = 1 << 20  # FRM-18
MAX_DEPTH = 64
MAX_NUMBER = 2**53 - 1
HEADER = struct.Struct(">I")  # the length of the body in bytes (FRM-1)
_LONGEST_EXPLAINED = 1 << 14  # lark reads under a megabyte a second, and a decoder must not be held up

_decode = msgspec.json.Decoder(Message).decode  # which rounds each number to the nearest double (FRM-24)


def encode(message: Any, limit: int = DEFAULT_LIMIT) -> bytes:
    """Makes the frame for a message that is given as plain data, if a decoder would take it (FRM-12)."""
    _check_limit(limit)
    body = to_json(message)
    validate(message)
    if len(body) > limit:
        raise _too_long(len(body), limit)
    return HEADER.pack(len(body)) + body


def to_json(value: Any) -> bytes:
    """Writes compact JSON (FRM-13), and refuses what not every language would read alike (FRM-19)."""
    if not is_portable(value):
        raise Refusal(Code.UNENCODABLE, f"only JSON data can be sent, {MAX_DEPTH} deep, and numbers up to {MAX_NUMBER}")
    try:
        return msgspec.json.encode(value)
    except (UnicodeError, TypeError) as error:
        raise Refusal(Code.UNENCODABLE, f"the message cannot be written as JSON: {error}") from None


def is_portable(value: Any, depth: int = MAX_DEPTH) -> bool:
    """Tells whether a value is JSON data within the bounds of FRM-10."""
    if value is None or isinstance(value, str):
        return True
    if isinstance(value, int | float):
        return abs(value) <= MAX_NUMBER  # which is false of NaN too
    if isinstance(value, dict):
        return all(isinstance(key, str) for key in value) and is_portable(list(value.values()), depth)
    return isinstance(value, list | tuple) and depth > 0 and all(is_portable(item, depth - 1) for item in value)


class Decoder:
    """Reads a stream in chunks of any size (FRM-2). Once `failure` is set, nothing more is read (FRM-7)."""

    def __init__(self, limit: int = DEFAULT_LIMIT) -> None:
        _check_limit(limit)
        self.failure: Refusal | None = None
        self._limit = limit
        self._unread = bytearray()
        self._needed = HEADER.size

    def feed(self, chunk: bytes) -> list[Message]:
        """Returns the messages that this chunk completes, up to the first bad frame."""
        messages: list[Message] = []
        if self.failure is None:
            self._unread += chunk
            if len(self._unread) >= self._needed:
                self._unread = bytearray(self._read(memoryview(self._unread), messages))
        return messages

    def end(self) -> Refusal:
        """Takes note that the stream has ended, and says how (FRM-5). Half a header is truncation too (FRM-6)."""
        if self._unread:
            self.failure = self.failure or Refusal(Code.TRUNCATED, "the connection was closed in the middle of a frame")
        self.failure = self.failure or Refusal(Code.CLOSED, "the connection was closed")
        return self.failure

    def _read(self, data: memoryview, messages: list[Message]) -> memoryview:
        """Adds each whole frame to `messages`, and returns what is left."""
        start, size, limit, read_header = 0, len(data), self._limit, HEADER.unpack_from
        self._needed = HEADER.size
        while (body := start + 4) <= size:
            (length,) = read_header(data, start)
            if length > limit:  # FRM-3
                self.failure = _too_long(length, limit)
                break
            if (end := body + length) > size:
                self._needed = end - start
                break
            try:
                messages.append(_decode(data[body:end]))
            except (ValueError, RecursionError):  # no body may crash the decoder (FRM-10)
                self.failure = _diagnose(data[body:end])
                break
            start = end
        return data[start:]


def _diagnose(body: memoryview) -> Refusal:
    """Tells a body that is not JSON (FRM-8, FRM-9) from one that is no message, as their codes differ (FRM-23)."""
    try:
        validate(msgspec.json.decode(body))
    except (ValueError, RecursionError) as error:
        return Refusal(Code.INVALID_JSON, f"the frame is not UTF-8 JSON: {why_not_json(bytes(body)) or error!s:.200}")
    except Refusal as refusal:
        return refusal
    return Refusal(Code.INVALID_MESSAGE, "the message has a key twice")


def why_not_json(body: bytes) -> str | None:
    """Says where a short body leaves the grammar, and what could have stood there, if it does."""
    text = body.decode(errors="replace")
    if len(body) > _LONGEST_EXPLAINED or not (mistake := grammar.first_mistake("frame", "body", text)):
        return None
    found = ascii(text[mistake.offset :][:20]) if mistake.offset < len(text) else "the end"
    return f"at character {mistake.offset + 1}, expected {' or '.join(mistake.expected)}, got {found}"


def _check_limit(limit: int) -> None:
    if not 0 <= limit <= 0xFFFFFFFF:  # FRM-4
        raise Refusal(Code.BAD_LIMIT, f"the limit {limit} does not fit an unsigned 32-bit length")


def _too_long(length: int, limit: int) -> Refusal:
    return Refusal(Code.TOO_LONG, f"a frame of {length} bytes is over the limit of {limit}")
