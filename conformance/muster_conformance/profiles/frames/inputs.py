"""Bodies from the frame grammar, and ways to damage them."""

import json
from functools import cache
from typing import Any

import lark
from hypothesis import strategies as st
from hypothesis.extra.lark import from_lark
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core import spec
from muster_conformance.profiles.frames.pieces import compact

texts = st.lists(sampled_from([*'ab "\\/\n\0\x7fé账🎉\u2028\ufeff\ufffd', "e\u0301"]), max_size=5).map("".join)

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


@st.composite
def damaged(draw: st.DrawFn, body: bytes) -> bytes:
    """With a few bytes put in, taken out or replaced, often at an end or in the last string."""
    at = draw(sampled_from([0, len(body), body.rfind(b'"')]) | st.integers(0, len(body)))
    return draw(
        sampled_from([body[:at] + draw(sampled_from(_DAMAGE)) + body[at + draw(st.integers(0, 1)) :]] * 9 + [b""])
    )


@st.composite
def misshapen(draw: st.DrawFn, message: dict[str, Any]) -> bytes:
    """Still JSON, or nearly, with one key of the envelope or the payload added, removed or changed."""
    message = message | {"payload": dict(message["payload"])}
    holder = draw(sampled_from([message, message, message["payload"]]))
    key = draw(sampled_from([*holder, "colour"]))
    if key == "data":
        holder[key] = "$data"
    elif draw(st.integers(0, 5)):
        holder[key] = draw(sampled_from(_ODD_VALUES))
    else:
        holder.pop(key, None)
    return compact(message).replace('"$data"', draw(sampled_from(_ODD_DATA))).encode()
