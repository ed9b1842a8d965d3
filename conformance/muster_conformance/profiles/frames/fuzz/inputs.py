"""Bodies from the frame grammar, and ways to damage them."""

import json
from collections.abc import Iterator
from typing import Any

from muster.core import grammar
from muster.core.frames import envelope
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.sentences import Sentences
from muster_conformance.profiles.frames.pieces import compact

_PAYLOAD_KEYS = {name: kind.__annotations__["payload"].__struct_fields__ for name, kind in envelope.TYPES.items()}

_DAMAGE = [
    *(bytes([byte]) for byte in b'{}[]:,"\\ \n\f\x0001-+.e\xff\x80'),
    *(b"", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"\xc0\xaf", b"\xe8\xb4", b"\\ud800", b"\\u", b"null", b"NaN"),
]
_ODD_VALUES: list[Any] = [None, True, False, 0, 1, 2, -1, 1.5, "", "1", "W10", "w1", "ping", "constructor", [], {}]
_ODD_DATA = ["[" * 62 + "]" * 62, "[" * 63 + "]" * 63, "[" * 30_000 + "]" * 30_000, "9" * 5000, "1e999", "-Infinity"]


def text(draw: Draw) -> str:
    return draw.text([*'ab "\\/\n\0\x7fé账🎉\u2028\ufeff\ufffd', "e\u0301"], 0, 5)


def cuts(draw: Draw) -> list[int]:
    return [1 + each.below(each.pick([8, 700])) for each in draw.several(0, 6)]


GRAMMAR = grammar.parser("frame", "body", "message", "up", "down")
_SENTENCES = Sentences(
    GRAMMAR,
    {
        "STRING": lambda draw: json.dumps(text(draw), ensure_ascii=draw.chance()),
        "NUMBER": lambda draw: draw.pick(["0", "-1", "1.5", "1E3", "2e-2", "9007199254740991", "9007199254740992"]),
        "SPACE": lambda draw: draw.pick([" ", "\t\r\n"]),
        "ID": lambda draw: draw.pick(['"R1"', '"A1"', '"工"', '"\\u0041"']),
        "SEQ": lambda draw: draw.pick(["0", "7"]),
    },
)


def sentence(rule: str, draw: Draw) -> bytes:
    """Draws a text of one of the grammar's rules."""
    return _SENTENCES.of(rule, draw).encode()


def damaged(body: bytes, at: int) -> list[bytes]:
    """Gives the body with each kind of damage put in at that offset, or in place of the byte there."""
    at %= len(body) + 1
    return [body[:at] + damage + body[at + gap :] for damage in _DAMAGE for gap in (0, 1)]


def misshapen(message: dict[str, Any]) -> Iterator[bytes]:
    """Yields the message with one key of its envelope or payload added, removed or changed, in every way."""
    payloads = (message | {"payload": payload} for payload in _one_key_off(message["payload"]))
    yield from (compact(changed).encode() for changed in (*_one_key_off(message), *payloads))
    if "data" in message["payload"]:
        template = compact(message | {"payload": message["payload"] | {"data": "$data"}})
        yield from (template.replace('"$data"', data).encode() for data in _ODD_DATA)


def with_other_payloads(message: dict[str, Any], odd: Any) -> Iterator[bytes]:
    """Yields the message as each other type, with the odd value under one key of the payload."""
    for name, keys in _PAYLOAD_KEYS.items():
        request_id = None if name == "ready" else "R1"
        for key in keys:
            payload = dict.fromkeys(keys, "a") | {key: odd}
            yield compact(message | {"type": name, "request_id": request_id, "payload": payload}).encode()


def _one_key_off(holder: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield holder | {"colour": None}
    for key in holder:
        yield {other: value for other, value in holder.items() if other != key}
        yield from (holder | {key: value} for value in _ODD_VALUES)
