"""The vectors of a frames case. Where a case asks the port for a sample, they use a message of the envelope."""

import json
from collections.abc import Iterator
from typing import Any

from muster_conformance.catalogue.portable import is_portable
from muster_conformance.catalogue.vectors.checks import (
    Draft,
    NoVector,
    Outcomes,
    drafted,
    every,
    fitting,
    none_of,
    one_of,
    pointer,
)
from muster_conformance.profiles.frames.pieces import MARK, Piece, compact
from muster_conformance.profiles.frames.steps import CheckSent, Feed, Write
from muster_conformance.scenes.patterns import fits
from muster_conformance.steps import parse_step
from muster_conformance.steps.requests import Request

# What the variables that a case saves stand for. `data` is looked at in the reply that it came in.
SAVED = {"message": "${message}", "data": "${data}"}


def _sample(text: str) -> dict[str, Any]:
    envelope = {"version": 1, "type": "run_turn", "worker_id": "W1", "request_id": "R1", "seq": 0}
    return envelope | {"payload": {"text": text}}


def drafts_of(steps: list[dict[str, Any]]) -> list[Draft]:
    """`steps` have every argument, and no variable but those in `SAVED`."""
    drafts: list[Draft] = []
    sampled = ""
    for raw in steps:
        match step := parse_step(raw):
            case Feed():
                drafts.append(_feed(step))
            case Write():
                drafts.append(_write(step))
            case CheckSent() if drafts and drafts[-1].op == "frames.send":
                frames = fitting([{"message": message} for message in step.expect], "/frames")
                drafts[-1].accept = every([drafts[-1].accept, frames])
            case Request(do="frames.sample"):
                sampled = step.args["text"]
            case Request():
                drafts.append(draft := drafted(step, step.do, step.args, fitting(step.expect, "/result")))
                if step.args.get("message") == SAVED["message"]:
                    draft.args, draft.needs = step.args | {"message": _sample(sampled)}, ["envelope"]
            case _:
                raise NoVector(f"its step {step.do} needs more than one request")
    return drafts


def _feed(step: Feed) -> Draft:
    pieces = [Piece(**fields) for fields in step.stream]
    frames = step.frames(pieces, _sample(MARK))
    args = step.arguments(frames)
    wanted = [json.loads(frame[4:]) for frame in frames[: step.delivers]]
    if step.expect is not None and not fits(step.expect, wanted):
        raise NoVector("it expects other messages than it sends")
    readings = [pointer("result", "readings", number) for number in range(len(args["cuts"]) + 1)]
    if step.free and len(readings) > 2:
        raise NoVector("each of its many readings may go either way")
    parts = [outcomes for at in readings[:-1] for outcomes in _reading(step, at, wanted)]
    needs = ["envelope"] if any(piece.needs_sample for piece in pieces) else []
    return Draft(op="frames.decode", args=args, accept=every([*parts, one_of(readings[-1], None)]), needs=needs)


def _reading(step: Feed, at: str, wanted: list[Any]) -> Iterator[Outcomes]:
    error, count = f"{at}/error", f"{at}/count"
    if step.free:
        delivered = every([one_of(error, None), one_of(count, step.delivers + 1)])
        yield delivered + every([none_of(error, None), one_of(count, step.delivers)])
    else:
        yield fitting(step.error, error)
        yield one_of(count, step.delivers)
        yield _equal(f"{at}/messages", wanted) if wanted else one_of(f"{at}/messages", [], None)


def _equal(at: str, value: Any) -> Outcomes:
    """A port may give `1E3` back as `1000` or as `1000.0`, which some readers tell apart. Both are listed."""
    if is_portable(value):
        return one_of(at, value)
    if isinstance(value, list):
        items = (_equal(at + pointer(number), item) for number, item in enumerate(value))
        return every([*items, one_of(at + pointer(len(value)), None)])
    if isinstance(value, dict):
        return every(_equal(at + pointer(key), item) for key, item in value.items())
    if isinstance(value, float) and is_portable(int(value)):
        return one_of(at, int(value), value)
    raise NoVector("it expects a value that JSON readers disagree on")


def _write(step: Write) -> Draft:
    message = _sample(step.text) if step.message is None else step.message
    size = len(compact(message).encode(errors="surrogatepass"))
    written = [one_of("/frames/1", None), *([] if step.refused else [_equal("/frames/0/message", message)])]
    if step.compact:  # whatever the order of its keys, only a compact body is this short
        written.append(one_of("/frames/0/size", 4 + size))
    args = {"message": message, "limit": None if step.slack is None else size + step.slack}
    draft = drafted(step, "frames.encode", args, every([fitting(step.expect, "/result"), *written]))
    draft.needs = ["envelope"] if step.message is None else []
    if step.slack is not None and step.slack >= 0:  # the body is sure to fit only if it is compact
        draft.requirements = ["FRM-13"]
    return draft
