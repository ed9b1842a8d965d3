"""What the chapter allows a receiver to make of any stream."""

import json
import re
from typing import Any, NamedTuple

from muster.core.connection import Connection, Side
from muster.core.frames.codec import HEADER, is_portable
from muster.core.frames.envelope import TYPES, validate
from muster.core.refusal import Code, Refusal
from muster_conformance.profiles.frames.messages import BAD_BODY

_RULES = {
    Code.INVALID_MESSAGE: "FRM-14",
    Code.WRONG_VERSION: "FRM-15",
    Code.UNKNOWN_TYPE: "FRM-16",
    Code.INVALID_PAYLOAD: "FRM-17",
    Code.WRONG_WORKER: "FRM-20",
    Code.WRONG_DIRECTION: "FRM-21",
    Code.WRONG_SEQUENCE: "FRM-22",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


class Judgement(NamedTuple):
    """`codes` are those with which a frame may be refused. With none it must be delivered, unless it is `free`."""

    rule: str
    codes: tuple[str, ...] = ()
    free: bool = False


def judge_body(body: bytes) -> tuple[Judgement, Any]:
    """Judges a body as UTF-8 JSON, and gives its value. The standard library reads it, and not the reference."""
    oddities: set[str] = set()

    def pairs(items: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(items)) < len(items):
            oddities.add("unportable")
        return found

    def integer(digits: str) -> float:
        return float(digits) if digits == "-0" or len(digits) > 20 else int(digits)

    try:
        value = json.loads(body.decode(), object_pairs_hook=pairs, parse_int=integer, parse_constant=oddities.add)
    except RecursionError:
        return Judgement("FRM-10", free=True), None
    except ValueError:
        # A receiver may give up at something unportable, before it comes to the mistake.
        return Judgement("FRM-8", BAD_BODY, free=bool(oddities or re.search(rb"(?i)\\ud|\d{16}", body))), None
    if oddities - {"unportable"}:
        return Judgement("FRM-9", ("invalid-json",), free="unportable" in oddities), None
    if oddities or not is_portable(value) or _SURROGATE.search(json.dumps(value, ensure_ascii=False)):
        return Judgement("FRM-10", free=True), None
    return Judgement("FRM-8"), value


def judge_message(side: Side, good: list[bytes], body: bytes) -> Judgement:
    """Judges the body that one side of W1's connection receives after the good ones."""
    judgement, value = judge_body(body)
    if judgement.codes or judgement.free:
        return judgement
    numbers = [value.get(key) for key in ("version", "seq")] if isinstance(value, dict) else []
    if any(isinstance(number, float) and number.is_integer() for number in numbers):
        return Judgement("FRM-14", free=True)
    connection = Connection("W1", side)
    connection.feed(b"".join(HEADER.pack(len(each)) + each for each in (*good, body)))
    if (failure := connection.failure) is None:
        return Judgement("FRM-17")
    # Of several faults any may be named, and which others a broken message has is anybody's guess.
    if failure.code == Code.UNKNOWN_TYPE and any(_fits(value | {"type": name}, len(good)) for name in TYPES):
        return Judgement(_RULES[failure.code], (failure.code,))
    return Judgement(_RULES[failure.code], tuple(_RULES))


def _fits(value: Any, seq: int) -> bool:
    try:
        message = validate(value)
    except Refusal:
        return False
    return message.worker_id == "W1" and message.seq == seq
