"""Bodies from the frame grammar, and ways to damage them."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

import lark
from hypothesis import strategies as st
from hypothesis.extra.lark import from_lark
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core import spec
from muster.core.frames import envelope
from muster_conformance.profiles.frames.pieces import compact

texts = st.lists(sampled_from([*'ab "\\/\n\0\x7fé账🎉\u2028\ufeff\ufffd', "e\u0301"]), max_size=5).map("".join)
PAYLOAD_KEYS = {name: kind.__annotations__["payload"].__struct_fields__ for name, kind in envelope.TYPES.items()}

_DAMAGE = [
    *(bytes([byte]) for byte in b'{}[]:,"\\ \n\f\x0001-+.e\xff\x80'),
    *(b"", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"\xc0\xaf", b"\xe8\xb4", b"\\ud800", b"\\u", b"null", b"NaN"),
]
_ODD_VALUES: list[Any] = [None, True, False, 0, 1, 2, -1, 1.5, "", "1", "W10", "w1", "ping", "constructor", [], {}]
_ODD_DATA = ["[" * 62 + "]" * 62, "[" * 63 + "]" * 63, "[" * 30_000 + "]" * 30_000, "9" * 5000, "1e999", "-Infinity"]


@cache
def grammar() -> lark.Lark:
    return lark.Lark(spec.grammar_source("frame"), start=["body", "message", "up", "down"], parser="lalr")


@cache
def sentences(rule: str) -> SearchStrategy[bytes]:
    """Text of one of the grammar's rules. Drawing strings from their expressions would take most of the time."""
    strings = st.builds(lambda text, escaped: json.dumps(text, ensure_ascii=escaped), texts, st.booleans())
    explicit = {
        "STRING": strings,
        "NUMBER": sampled_from(["0", "-1", "1.5", "1E3", "2e-2", "9007199254740991", "9007199254740992"]),
        "SPACE": sampled_from([" ", "\t\r\n"]),
    }
    if rule != "body":
        explicit |= {"ID": sampled_from(['"R1"', '"A1"', '"工"', '"\\u0041"']), "SEQ": sampled_from(["0", "7"])}
    return from_lark(grammar(), start=rule, explicit=explicit).map(str.encode)


def damaged(body: bytes, at: int) -> list[bytes]:
    """With each kind of damage put in at that offset, or in place of the byte there."""
    at %= len(body) + 1
    return [body[:at] + damage + body[at + gap :] for damage in _DAMAGE for gap in (0, 1)]


def misshapen(message: dict[str, Any]) -> Iterator[bytes]:
    """Still JSON, or nearly, with one key of the envelope or the payload added, removed or changed in every way."""
    payloads = (message | {"payload": payload} for payload in _one_key_off(message["payload"]))
    yield from (compact(changed).encode() for changed in (*_one_key_off(message), *payloads))
    if "data" in message["payload"]:
        template = compact(message | {"payload": message["payload"] | {"data": "$data"}})
        yield from (template.replace('"$data"', data).encode() for data in _ODD_DATA)


def _one_key_off(holder: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield holder | {"colour": None}
    for key in holder:
        yield {other: value for other, value in holder.items() if other != key}
        yield from (holder | {key: value} for value in _ODD_VALUES)
