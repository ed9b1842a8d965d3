"""Four targets: framing and writing in any envelope, and reading and sending in ours."""

import json
from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core.connection import Connection, Side
from muster.core.refusal import Refusal
from muster_conformance.fuzz.targets import Check, Example, Setting, Target, without_each
from muster_conformance.profiles.frames import inputs
from muster_conformance.profiles.frames.oracle import Receiver, judge_body
from muster_conformance.profiles.frames.pieces import compact, value_of
from muster_conformance.templates import literal

Piece = dict[str, Any]

_SENDS: dict[Side, str] = {"supervisor": "down", "worker": "up"}
_OTHER: dict[Side, Side] = {"supervisor": "worker", "worker": "supervisor"}
_sides: SearchStrategy[Side] = sampled_from(list(_SENDS))
_cuts = st.lists(st.integers(1, 8) | st.integers(1, 700), max_size=6) | sampled_from([None, [], list(range(1, 8))])
_texts = inputs.texts.map(literal)


def targets(setting: Setting) -> list[Target]:
    found = [
        Target("framing", _framings(setting), "FRM-2", batch=40, shrink_seconds=1),
        Target("writing", _writings(), "FRM-1", independent=True, batch=20, share=0.3, shrink_seconds=1),
    ]
    if setting.has("envelope"):
        found.append(Target("reading", _readings(), "FRM-17", share=3, shrink_seconds=1))
        found.append(Target("sending", _sendings(), "FRM-22", batch=20, share=0.5, shrink_seconds=1))
    return found


def _framings(setting: Setting) -> SearchStrategy[Example]:
    """Good frames, then one of the ways in which a stream can end, then frames that must not be delivered."""
    good = st.lists(
        st.builds(lambda text, size: {"text": text, "size": size}, _texts, sampled_from([0, 0, 400])), max_size=3
    )
    after = [{"text": "after"}]
    too_long = st.integers(0x10000001, 0xFFFFFFFF) | sampled_from([0x80000000, 0xFFFFFFFF])
    endings: list[SearchStrategy[tuple[str, list[Piece], dict[str, Any]]]] = [
        st.just(("FRM-2", [], {})),
        st.just(("FRM-5", [], {"end": True, "error": "closed"})),
        st.integers(1, 12).map(lambda keep: ("FRM-2", [{"keep": keep}], {})),
        st.integers(-3, 12).filter(bool).map(_truncation),
        too_long.map(lambda length: ("FRM-3", [{"hex": f"{length:08x}"}], {"error": "too-long"})),
        sampled_from(["", "{", "\ufeff{}"]).map(
            lambda body: ("FRM-7", [{"body": body}, *after], {"end": True, "error": "invalid-json"})
        ),
        _bad_strings().map(lambda spelt: ("FRM-8", [{"spelt": literal(spelt)}], {"error": "invalid-json"})),
    ]
    if setting.has("frame-limit"):
        endings.append(st.just(("FRM-3", [{"size": 900}], {"limit": 900, "more": 1})))
        endings.append(st.just(("FRM-3", [{"size": 901, "keep": 4}], {"limit": 900, "error": "too-long"})))
    return st.builds(_framing, good, st.one_of(endings), _cuts)


def _truncation(keep: int) -> tuple[str, list[Piece], dict[str, Any]]:
    return "FRM-6" if 0 < keep < 4 else "FRM-5", [{"keep": keep}], {"end": True, "error": "truncated"}


def _bad_strings() -> SearchStrategy[bytes]:
    """Damage stays between the quotes, so that it cannot mend or break the rest of an unknown message."""
    insides = inputs.texts.map(lambda text: compact(text.replace('"', "").replace("\\", ""))[1:-1].encode())
    strings = insides.flatmap(inputs.damaged).filter(lambda inside: b'"' not in inside and inside[-1:] != b"\\")
    quoted = strings.map(lambda inside: b'"%b"' % inside)
    return quoted.filter(lambda spelt: judge_body(spelt)[0][1:] == (("invalid-json",), False))


def _framing(good: list[Piece], ending: tuple[str, list[Piece], dict[str, Any]], cuts: list[int] | None) -> Example:
    rule, pieces, fields = ending
    step = {"do": "frames.feed", "stream": good + pieces, "cuts": cuts, **fields}
    step["delivers"] = len(good) + step.pop("more", 0)
    # The good frames go first on their own, so that a fault in them is not blamed on the ending.
    alone = {"do": "frames.feed", "stream": good, "cuts": cuts, "delivers": len(good)}
    checks = [Check(alone, "FRM-2"), Check(step, rule, (), ["frame-limit"] * ("limit" in step))]
    return Example(checks, None, lambda: (_framing(fewer, ending, cuts) for fewer in without_each(good)))


def _writings() -> SearchStrategy[Example]:
    def writing(text: str) -> Example:
        step, limit = {"do": "frames.write", "text": text}, ["frame-limit"]
        checks = [Check(step, "FRM-1"), Check(step | {"slack": 0}, "FRM-12", (), limit)]
        checks.append(Check(step | {"slack": -1, "refused": ["too-long"]}, "FRM-12", (), limit))
        letters = "".join(letter for letter in text if letter.isalpha())
        return Example([*checks, Check(step | {"text": letters, "compact": True}, "FRM-13")])

    return _texts.map(writing)


@st.composite
def _readings(draw: st.DrawFn) -> Example:
    side, stream = draw(_sides), []
    for seq in range(draw(st.integers(1, 3))):
        sender = draw(sampled_from([_OTHER[side]] * 15 + [side]))
        message = json.loads(draw(inputs.sentences(_SENDS[sender]))) | {"worker_id": "W1", "seq": seq}
        stream.append(
            json.dumps(message, sort_keys=True).encode() if draw(st.booleans()) else compact(message).encode()
        )
    any_json = inputs.sentences("body")
    stream[-1] = draw(inputs.misshapen(message) | inputs.damaged(stream[-1]) | inputs.misshapen(message) | any_json)
    return _reading(side, stream, draw(_cuts.filter(lambda cuts: cuts is not None)))


def _reading(side: Side, stream: list[bytes], cuts: list[int] | None) -> Example:
    receiver = Receiver(side)
    step: dict[str, Any] = {"do": "frames.feed", "side": side, "cuts": cuts, "stream": [], "delivers": 0}
    for body in stream:
        judgement = receiver.judge(body)
        step["stream"].append({"body": literal(body)})
        if judgement.free or judgement.codes:
            step |= {"free": True} if judgement.free else {"error": {"$any": list(judgement.codes)}}
            break
        step["delivers"] += 1
    return Example([Check(step, judgement.rule, (), ["envelope"])], None, lambda: [_reading(side, stream, [])])


@st.composite
def _sendings(draw: st.DrawFn) -> Example:
    side, messages = draw(_sides), []
    for _ in range(draw(st.integers(1, 4))):
        message = json.loads(draw(inputs.sentences(_SENDS[draw(sampled_from([side] * 5 + [_OTHER[side]]))])))
        message["payload"] |= draw(sampled_from([{}] * 5 + [{"colour": 1}]))
        messages.append({key: message[key] for key in ("type", "request_id", "payload")})
    return _sending(side, messages)


def _sending(side: Side, messages: list[dict[str, Any]]) -> Example:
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
    sent = {"do": "frames.sent", "data": "${data}", "expect": written}
    checks = [Check(send, "FRM-12", (), ["envelope"]), Check(sent, "FRM-22")]
    return Example(checks, None, lambda: (_sending(side, fewer) for fewer in without_each(messages) if fewer))
