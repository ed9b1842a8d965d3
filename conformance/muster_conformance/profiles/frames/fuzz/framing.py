"""Streams of the port's own messages, so that any envelope will do."""

from typing import Any

from muster.core.frames.codec import DEFAULT_LIMIT
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import Model
from muster_conformance.profiles.frames.fuzz import inputs
from muster_conformance.profiles.frames.fuzz.oracle import judge_body
from muster_conformance.profiles.frames.messages import BAD_BODY, Decode
from muster_conformance.profiles.frames.pieces import compact
from muster_conformance.profiles.frames.steps import CheckMemory, Feed, Write
from muster_conformance.scenes.templates import literal
from muster_conformance.steps.processes import Start

_LIMIT = ["frame-limit"]


class Framing(Model):
    """Good frames, and then each of the ways in which a stream can go on."""

    rule = "FRM-2"
    independent = True

    def run(self, draw: Draw) -> None:
        self._good = [{"text": literal(inputs.text(each))} for each in draw.several(0, 3)]
        self._cuts = inputs.cuts(draw)
        text = inputs.text(draw)
        self._write(text)
        self._end(draw, text)
        self._reach_the_limit(draw)
        self._damage(draw, text)

    def _write(self, text: str) -> None:
        self.do(Write(text=literal(text)), "FRM-1")
        self.do(Write(text=literal(text), slack=0), "FRM-12", needs=_LIMIT)
        self.do(Write(text=literal(text), slack=-1, refused=["too-long"]), "FRM-12", needs=_LIMIT)
        self.do(Write(text="".join(filter(str.isalpha, text)), compact=True), "FRM-13")

    def _end(self, draw: Draw, text: str) -> None:
        size = 900 + draw.below(200)
        self._feed("FRM-2", Feed(stream=[{"text": literal(text), "size": 400}, {}], delivers=2))
        self._feed("FRM-2", Feed(stream=[{"keep": 1 + draw.below(12)}]))
        self.do(Feed(stream=[{"size": size}, {}], cuts=[size // 2, size + 4], delivers=2), "FRM-2")
        self._feed("FRM-5", Feed(stream=[], end=True, error="closed"))
        self._feed("FRM-5", Feed(stream=[{"keep": draw.pick([-1, 4, 5, 12])}], end=True, error="truncated"))
        self._feed("FRM-6", Feed(stream=[{"keep": 1 + draw.below(3)}], end=True, error="truncated"))

    def _reach_the_limit(self, draw: Draw) -> None:
        limit, excess = 900 + draw.below(200), draw.below(1 << 24)
        self._feed("FRM-3", Feed(stream=[{"size": limit}], delivers=1, limit=limit), _LIMIT)
        self._feed("FRM-3", Feed(stream=[{"size": limit + 1, "keep": 4}], limit=limit, error="too-long"), _LIMIT)
        for top in "11", "7f", "80", "ff":
            self._feed("FRM-3", Feed(stream=[{"hex": f"{top}{excess:06x}"}], error="too-long"))
        bad_limit = draw.pick([-1 - excess, 2**32 + excess])
        self.ask(Decode(data=b"", cuts=[[]], limit=bad_limit), "FRM-4", needs=_LIMIT, refused=["bad-limit"])
        self._feed("FRM-18", Feed(stream=[{"hex": f"{DEFAULT_LIMIT:08x}"}]), ["envelope"])
        self._feed("FRM-18", Feed(stream=[{"hex": f"{DEFAULT_LIMIT + 1:08x}"}], error="too-long"), ["envelope"])

    def _damage(self, draw: Draw, text: str) -> None:
        refused = {"$any": list(BAD_BODY)}
        self._feed("FRM-7", Feed(stream=[{"body": "{"}, {}], end=True, error=refused))
        self._feed("FRM-8", Feed(stream=[{"body": ""}], error=refused))
        self._feed("FRM-8", Feed(stream=[{"before": "\ufeff"}], error=refused))
        self._feed("FRM-23", Feed(stream=[{"body": "{"}], error="invalid-json"))
        self._feed("FRM-9", Feed(stream=[{"spelt": "NaN"}], error="invalid-json"))
        self._feed("FRM-10", Feed(stream=[{"body": "${[*30000}"}], free=True))
        # Damage stays between the quotes, so that it cannot mend or break the rest of an unknown message.
        for inside in inputs.damaged(compact(text)[1:-1].encode(), draw.below(40)):
            judgement, _ = judge_body(spelt := b'"%b"' % inside)
            if not (judgement.free or b'"' in inside or inside.endswith(b"\\")):
                stream: list[Any] = [{"spelt": literal(spelt)}]
                feed = Feed(stream=stream, error=refused) if judgement.codes else Feed(stream=stream, delivers=1)
                self._feed("FRM-8", feed)

    def _feed(self, rule: str, ending: Feed, needs: list[str] | None = None) -> None:
        """Adds the step with the good frames before its stream, and with the cuts that were drawn."""
        ending.stream[:0] = self._good
        ending.delivers += len(self._good)
        ending.cuts = self._cuts
        self.do(ending, rule, needs=needs or ())


class Memory(Model):
    """A header just above the largest limit that a port may have, in a process that has used no memory yet."""

    rule = "FRM-3"
    share = 0.2

    def run(self, draw: Draw) -> None:
        self.do(Start())
        self.do(Feed(stream=[{}], cuts=[], delivers=1))
        self.do(CheckMemory())
        self.do(Feed(stream=[{"hex": f"{2**28 + 1 + draw.below(0xFFFFFF):08x}"}], cuts=[], error="too-long"))
        self.do(CheckMemory(within_mib=128))
