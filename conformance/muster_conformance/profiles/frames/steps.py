"""Feeds streams to a port's decoder, and inspects what its encoder writes."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Set
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal

import msgspec

from muster.core.connection import Side
from muster.core.refusal import Code
from muster_conformance.errors import Mismatch, Skip
from muster_conformance.profiles.frames.messages import Encoded
from muster_conformance.profiles.frames.pieces import (
    MARK,
    Envelope,
    Piece,
    bodies,
    check_stream,
    compact,
    show_body,
    show_frame,
    value_of,
)
from muster_conformance.scenes import pattern_checks
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import Step, step
from muster_conformance.steps.base import refuse_beside
from muster_conformance.steps.requests import Judged
from muster_conformance.text import show_value

_EVERY_BOUNDARY_UP_TO = 1024
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')


def _sample(scene: Scene) -> Any:
    message = scene.port.request("frames.sample", {"text": MARK})["message"]
    if compact(message).count(compact(MARK)) != 1:
        raise Mismatch(f"frames.sample: expected a message that holds the text once, got {show_value(message)}")
    return message


@step("frames.feed")
class Feed(Step):
    """Has `stream` decoded whole, byte by byte, and cut in two at every offset; a long one at fewer places. With
    `cuts` it is decoded once, cut at those offsets or between its `pieces`. Each time, the first `delivers` frames must
    be delivered and fit `expect`, and the code must fit `error`. If the last frame is `free`, it may be delivered too,
    or refused with any code.
    """

    stream: list[Any]
    delivers: int = 0
    expect: Any = None
    error: Any = None
    free: bool = False
    end: bool = False
    limit: int | None = None
    side: Side | None = None
    cuts: list[int] | Literal["pieces"] | None = None

    def validate(self, given: Set[str]) -> None:
        super().validate(given)
        check_stream(self.stream)
        pattern_checks.check(self.error, str, "error")
        _check_codes(self.error)
        if self.free and (self.error, self.expect) != (None, None):
            refuse_beside(given, "free", "error", "expect")

    def run(self, scene: Scene) -> None:
        pieces = msgspec.convert(scene.fill(self.stream), list[Piece])
        sample = scene.part(_sample) if any(piece.needs_sample for piece in pieces) else None
        frames = self.frames(pieces, sample)
        args = self.arguments(frames)
        cuts, readings = args["cuts"], scene.port.request("frames.decode", args)["readings"]
        scene.expect(len(cuts), len(readings), "the number of readings")
        wanted = [json.loads(frame[4:]) for frame in frames[: self.delivers]]
        for offsets, reading in zip(cuts, readings, strict=True):
            try:
                self._check(scene, reading, wanted)
            except Mismatch as mismatch:
                stream = "\n".join([*map(show_frame, frames[:12]), *(["(end of stream)"] if self.end else [])])
                raise Mismatch(
                    f"fed {_how_cut(offsets, sum(map(len, frames)))}, {mismatch}", {"stream": stream}
                ) from None

    def frames(self, pieces: list[Piece], sample: Any) -> list[bytes]:
        repeated = [piece for piece in pieces for _ in range(piece.times)]
        return [piece.frame("W1", seq, sample) for seq, piece in enumerate(repeated)]

    def arguments(self, frames: list[bytes]) -> dict[str, Any]:
        """Those of `frames.decode`."""
        data, cuts = b64encode(b"".join(frames)).decode(), self._cuts(frames)
        link = self.side and {"worker_id": "W1", "side": self.side}
        return {"data": data, "cuts": cuts, "end": self.end, "echo": not self.free, "limit": self.limit, "link": link}

    def _cuts(self, frames: list[bytes]) -> list[list[int]]:
        if self.cuts is None:
            return _cuts_everywhere(frames)
        offsets = accumulate(map(len, frames)) if self.cuts == "pieces" else self.cuts
        size = sum(map(len, frames))
        return [sorted({offset for offset in offsets if 0 < offset < size})]

    def _check(self, scene: Scene, reading: dict[str, Any], wanted: list[Any]) -> None:
        error, messages = reading.get("error"), reading.get("messages") or []
        if self.free:
            scene.expect(self.delivers + 1 if error is None else self.delivers, reading["count"], "messages delivered")
            return
        scene.expect(self.error, error, "error")
        scene.expect(self.delivers, len(messages), "messages delivered")
        for sent, delivered in zip(wanted, messages, strict=True):
            if sent != delivered:
                raise Mismatch(f"expected the message {show_value(sent)}, got {show_value(delivered)}")
        if self.expect is not None:
            scene.expect(self.expect, messages, "messages")


def _how_cut(offsets: list[int], size: int) -> str:
    sizes = [str(high - low) for low, high in pairwise([0, *offsets, size])]
    shown = sizes if len(sizes) <= 8 else [*sizes[:8], "…"]
    return f"in chunks of {' + '.join(shown)} bytes" if offsets else "whole"


def _check_codes(pattern: Any) -> None:
    match pattern:
        case str() if pattern not in list(Code) and not pattern_checks.is_variable(pattern):
            raise ValueError(f"error: no chapter has the code {pattern!r}")
        case {"$any": list(options)} | {"$all": list(options)}:
            for option in options:
                _check_codes(option)
        case {"$not": inner}:
            _check_codes(inner)


def _cuts_everywhere(frames: list[bytes]) -> list[list[int]]:
    size = sum(map(len, frames))
    if size <= _EVERY_BOUNDARY_UP_TO:
        return [[], list(range(1, size)), *([offset] for offset in range(1, size))]
    in_each_header = [start + 1 for start in accumulate(map(len, frames[:-1]), initial=0) if start + 1 < size]
    return [[], list(range(1021, size, 1021)), in_each_header, [size - 1]]


@step("frames.write")
class Write(Judged):
    """Has a `message` encoded, or else the port's sample with `text` in it, and checks that the frame holds just
    that, and is `compact` if asked. With `slack`, the limit is that many bytes above the size of the body.
    """

    text: str = ""
    message: Any = None
    slack: int | None = None
    compact: bool = False

    def validate(self, given: Set[str]) -> None:
        super().validate(given)
        if self.message is not None:
            refuse_beside(given, "message", "text")
        if self.refused and self.compact:
            refuse_beside(given, "refused", "compact")

    def expected_shape(self) -> Any:
        return Encoded

    def run(self, scene: Scene) -> None:
        message = scene.fill(self.message)
        if message is None:
            sample, text = json.dumps(scene.part(_sample)), json.dumps(scene.fill(self.text))
            message = json.loads(sample.replace(compact(MARK), text))
        limit = None
        if self.slack is not None:
            limit = len(b64decode(scene.port.request("frames.encode", {"message": message})["data"])) - 4 + self.slack
        pending = scene.port.begin("frames.encode", {"message": message, "limit": limit})
        self.judge(scene, pending)
        if pending.reply and pending.reply.result:
            self._check(bodies(b64decode(pending.reply.result["data"])), message)

    def _check(self, written: list[bytes], message: Any) -> None:
        if [value_of(body) for body in written] != [message]:
            raise Mismatch(f"expected one frame that holds the message, got {show_body(b' and '.join(written))}")
        if self.compact and (re.search(rb"\s", _STRING.sub(b"", written[0])) or b"\\u" in written[0]):
            raise Mismatch(f"expected no space between tokens and no \\u escape, got {show_body(written[0])}")


@step("frames.sent")
class CheckSent(Step):
    """Matches the messages in the base64 `data` against `expect`."""

    data: str
    expect: Any

    def expected_shape(self) -> Any:
        return list[Envelope]

    def run(self, scene: Scene) -> None:
        scene.expect(self.expect, [value_of(body) for body in bodies(b64decode(scene.fill(self.data)))], "messages")


@step("frames.memory")
class CheckMemory(Step):
    """Notes the port's peak memory. With `within_mib`, checks that it has grown by no more since it was noted."""

    within_mib: int | None = None

    def run(self, scene: Scene) -> None:
        scene.port.need_shared_pids()
        status = Path(f"/proc/{scene.variables['main.pid']}/status")
        found = re.search(rb"VmHWM:\s*(\d+) kB", status.read_bytes()) if status.exists() else None
        if not found:
            raise Skip("this system does not tell a process's peak memory")
        peak = int(found[1]) >> 10
        if self.within_mib is not None:
            scene.expect({"$between": [0, self.within_mib]}, max(0, peak - scene.variables["peak"]), "growth in MiB")
        scene.variables["peak"] = peak
