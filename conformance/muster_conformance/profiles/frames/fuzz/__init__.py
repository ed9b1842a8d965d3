"""The targets: framing and memory in any envelope, and reading and sending in ours.

Drawing costs far more than asking, so each example puts many questions about what was drawn.
"""

import json
from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core.connection import Connection, Side
from muster.core.frames.codec import DEFAULT_LIMIT
from muster.core.refusal import Refusal
from muster_conformance.fuzz.targets import Check, Example, Setting, Target, without_each
from muster_conformance.profiles.frames.fuzz import inputs
from muster_conformance.profiles.frames.fuzz.oracle import Receiver, judge_body
from muster_conformance.profiles.frames.messages import NAN
from muster_conformance.profiles.frames.pieces import compact, value_of
from muster_conformance.scenes.templates import literal

_SENDS: dict[Side, str] = {"supervisor": "down", "worker": "up"}
_OTHER: dict[Side, Side] = {"supervisor": "worker", "worker": "supervisor"}
_ENVELOPE, _LIMIT = ["envelope"], ["frame-limit"]

_sides: SearchStrategy[Side] = sampled_from(list(_SENDS))
_cuts = st.lists(st.integers(1, 8) | st.integers(1, 700), max_size=6)


def targets(setting: Setting) -> list[Target]:
    framings = st.builds(_framing, st.lists(inputs.texts, max_size=3), inputs.texts, _cuts, st.integers(0, 0xFFFFFF))
    found = [Target("framing", framings, "FRM-2", independent=True, batch=6, shrink_seconds=0.5)]
    claims = st.integers(1, 0xFFFFFF).map(_claim)
    found.append(Target("memory", claims, "FRM-3", batch=1, share=0.2, shrink_seconds=0.1))
    if setting.has("envelope"):
        found.append(Target("sending", _sendings(), "FRM-22", batch=20, share=0.5, shrink_seconds=0.5))
        found.append(Target("reading", _readings(), "FRM-17", independent=True, batch=12, share=4, shrink_seconds=0.5))
    return found


def _framing(before: list[str], text: str, cuts: list[int], number: int) -> Example:
    """Good frames, and then each of the ways in which a stream can go on."""
    good = [{"text": literal(each)} for each in before]

    def feed(rule: str, *pieces: dict[str, Any], more: int = 0, **fields: Any) -> Check:
        step = {"do": "frames.feed", "stream": [*good, *pieces], "cuts": cuts, "delivers": len(good) + more, **fields}
        return Check(step, rule, (), _LIMIT if "limit" in fields else _ENVELOPE if rule == "FRM-18" else [])

    def write(rule: str, **fields: Any) -> Check:
        return Check({"do": "frames.write", "text": literal(text), **fields}, rule, (), _LIMIT * ("slack" in fields))

    limit = 900 + number % 200
    bad_limit = {"data": "", "cuts": [[]], "limit": (-1 - number, 2**32 + number)[number % 2]}
    checks = [
        write("FRM-1"),
        write("FRM-12", slack=0),
        write("FRM-12", slack=-1, refused=["too-long"]),
        write("FRM-13", text="".join(filter(str.isalpha, text)), compact=True),
        feed("FRM-2", {"text": literal(text), "size": 400}, {}, more=2),
        feed("FRM-2", {"keep": 1 + number % 12}),
        feed("FRM-2", stream=[{"size": limit}, {}], cuts=[limit // 2, limit + 4], delivers=2),
        feed("FRM-5", end=True, error="closed"),
        feed("FRM-5", {"keep": (4 + number % 9, -1)[number % 2]}, end=True, error="truncated"),
        feed("FRM-6", {"keep": 1 + number % 3}, end=True, error="truncated"),
        feed("FRM-3", {"size": limit}, more=1, limit=limit),
        feed("FRM-3", {"size": limit + 1, "keep": 4}, limit=limit, error="too-long"),
        *(feed("FRM-3", {"hex": f"{top}{number:06x}"}, error="too-long") for top in ("11", "7f", "80", "ff")),
        Check({"do": "frames.decode", "args": bad_limit, "refused": ["bad-limit"]}, "FRM-4", (), _LIMIT),
        feed("FRM-18", {"hex": f"{DEFAULT_LIMIT:08x}"}),
        feed("FRM-18", {"hex": f"{DEFAULT_LIMIT + 1:08x}"}, error="too-long"),
        feed("FRM-7", {"body": "{"}, {}, end=True, error="invalid-json"),
        *(feed("FRM-8", bad, error="invalid-json") for bad in ({"body": ""}, {"before": "\ufeff"})),
        feed("FRM-9", {"spelt": "NaN"}, error="invalid-json"),
        feed("FRM-10", {"body": "${[*30000}"}, free=True),
    ]
    # Damage stays between the quotes, so that it cannot mend or break the rest of an unknown message.
    for inside in inputs.damaged(compact(text)[1:-1].encode(), number):
        judgement, _ = judge_body(spelt := b'"%b"' % inside)
        if not (judgement.free or b'"' in inside or inside.endswith(b"\\")):
            outcome: dict[str, Any] = {"error": "invalid-json"} if judgement.codes else {"more": 1}
            checks.append(feed("FRM-8", {"spelt": literal(spelt)}, **outcome))
    return Example(checks, None, lambda: [_framing([], text, cuts, number), _framing(before, text, [], number)])


def _claim(excess: int) -> Example:
    """A header just above the largest limit that a port may have, in a process that has used no memory yet."""
    steps: list[dict[str, Any]] = [
        {"do": "start"},
        {"do": "frames.feed", "stream": [{}], "cuts": [], "delivers": 1},
        {"do": "frames.memory"},
        {"do": "frames.feed", "stream": [{"hex": f"{2**28 + excess:08x}"}], "cuts": [], "error": "too-long"},
        {"do": "frames.memory", "within_mib": 128},
    ]
    return Example([Check(step, "FRM-3") for step in steps])


@st.composite
def _readings(draw: st.DrawFn) -> Example:
    """Up to two good messages, and then one more in every state of repair."""
    side = draw(_sides)
    *before, last = (
        json.loads(draw(inputs.sentences(_SENDS[_OTHER[side]]))) | {"worker_id": "W1", "seq": seq}
        for seq in range(draw(st.integers(1, 3)))
    )
    backwards = json.loads(draw(inputs.sentences(_SENDS[side]))) | {"worker_id": "W1", "seq": len(before)}
    spelt = json.dumps(last, sort_keys=True).encode() if draw(st.booleans()) else compact(last).encode()
    damaged = inputs.damaged(spelt, draw(st.integers(0, 300)))
    endings = [spelt, compact(backwards).encode(), draw(inputs.sentences("body")), *inputs.misshapen(last), *damaged]
    # A payload of every other type too, with a value that nothing but `data` may hold.
    odd: Any = draw(sampled_from([1, None, []]))
    for name, keys in inputs.PAYLOAD_KEYS.items():
        for key in keys:
            payload = dict.fromkeys(keys, "a") | {key: odd}
            request = None if name == "ready" else "R1"
            endings.append(compact(last | {"type": name, "request_id": request, "payload": payload}).encode())
    good, cuts = [compact(message).encode() for message in before], draw(_cuts)
    return Example([_reading(side, [*good, ending], cuts) for ending in endings])


def _reading(side: Side, stream: list[bytes], cuts: list[int]) -> Check:
    receiver = Receiver(side)
    step: dict[str, Any] = {"do": "frames.feed", "side": side, "cuts": cuts, "stream": [], "delivers": 0}
    for body in stream:
        judgement = receiver.judge(body)
        step["stream"].append({"body": literal(body)})
        if judgement.free or judgement.codes:
            step |= {"free": True} if judgement.free else {"error": {"$any": list(judgement.codes)}}
            break
        step["delivers"] += 1
    return Check(step, judgement.rule, (), _ENVELOPE)


@st.composite
def _sendings(draw: st.DrawFn) -> Example:
    side, messages = draw(_sides), []
    for _ in range(draw(st.integers(1, 4))):
        message = json.loads(draw(inputs.sentences(_SENDS[draw(sampled_from([side] * 5 + [_OTHER[side]]))])))
        message["payload"] |= draw(sampled_from([{}] * 5 + [{"colour": 1}]))
        messages.append({key: message[key] for key in ("type", "request_id", "payload")})
    return _sending(side, messages, draw(sampled_from([NAN, [NAN], 2**53, {"n": -1e300}])))


def _sending(side: Side, messages: list[dict[str, Any]], unportable: Any) -> Example:
    connection, written, errors = Connection("W1", side), [], list[Any]()
    for message in messages:
        try:
            frame = connection.send(message["type"], message["request_id"], **message["payload"])
            written.append({key: value for key, value in value_of(frame[4:]).items() if key != "payload"})
            errors.append(None)
        except Refusal:
            errors.append({"$not": None})
    args = {"link": {"worker_id": "W1", "side": side}, "messages": messages}
    send = {"do": "frames.send", "args": args, "expect": {"errors": errors}, "save": {"data": "data"}}
    event = {"version": 1, "type": "event", "worker_id": "W1", "request_id": "R1", "seq": 0}
    event["payload"] = {"kind": "k", "data": unportable}
    checks = [
        Check(send, "FRM-12", (), _ENVELOPE),
        Check({"do": "frames.sent", "data": "${data}", "expect": written}, "FRM-22"),
        Check({"do": "frames.write", "message": event, "refused": ["unencodable"]}, "FRM-19"),
    ]
    return Example(checks, None, lambda: (_sending(side, fewer, unportable) for fewer in without_each(messages)))
