"""Messages from the grammar, as one side of a connection receives and sends them."""

import json
from itertools import takewhile
from typing import Any

from muster.core.connection import Connection, Side
from muster.core.refusal import Refusal
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import Model, variable
from muster_conformance.profiles.frames.fuzz import inputs
from muster_conformance.profiles.frames.fuzz.oracle import judge_body, judge_message
from muster_conformance.profiles.frames.messages import NAN, Link, Outgoing, Send
from muster_conformance.profiles.frames.pieces import compact, value_of
from muster_conformance.profiles.frames.steps import CheckSent, Feed, Write
from muster_conformance.scenes.templates import literal

# The grammar's rules for what each side sends, and for what it receives.
_DIRECTIONS: dict[Side, tuple[str, str]] = {"supervisor": ("down", "up"), "worker": ("up", "down")}


class Receiving(Model):
    """Up to two good messages, and then one more in every state of repair."""

    rule = "FRM-17"
    needs = ("envelope",)
    share = 4
    independent = True

    def run(self, draw: Draw) -> None:
        side = draw.pick(list(_DIRECTIONS))
        sent, received = _DIRECTIONS[side]
        good = [compact(_message(received, each, seq)).encode() for seq, each in enumerate(draw.several(0, 2))]
        good = list(takewhile(lambda body: not judge_body(body)[0].free, good))
        last, backwards = _message(received, draw, len(good)), _message(sent, draw, len(good))
        spelt = (json.dumps(last, sort_keys=True) if draw.chance() else compact(last)).encode()
        endings = [
            spelt,
            compact(backwards).encode(),
            inputs.sentence("body", draw),
            *inputs.misshapen(last),
            *inputs.damaged(spelt, draw.below(300)),
            *inputs.with_other_payloads(last, draw.pick([1, None, []])),
        ]
        stream, cuts = [{"body": literal(body)} for body in good], inputs.cuts(draw)
        for ending in endings:
            judgement = judge_message(side, good, ending)
            feed = Feed(side=side, cuts=cuts, stream=[*stream, {"body": literal(ending)}], delivers=len(good))
            if judgement.free:
                feed.free = True
            elif judgement.codes:
                feed.error = {"$any": list(judgement.codes)}
            else:
                feed.delivers += 1
            self.do(feed, judgement.rule)


class Sending(Model):
    """A few messages on one connection, of which some must be refused and use no number."""

    rule = "FRM-22"
    needs = ("envelope",)
    share = 0.5

    def run(self, draw: Draw) -> None:
        side = draw.pick(list(_DIRECTIONS))
        sent, received = _DIRECTIONS[side]
        connection, messages, written, errors = Connection("W1", side), [], [], list[Any]()
        for each in draw.several(1, 4):
            drawn = _message(received if each.chance(0.15) else sent, each, 0)
            payload = drawn["payload"] | ({"colour": 1} if each.chance(0.15) else {})
            messages.append(Outgoing(type=drawn["type"], request_id=drawn["request_id"], payload=payload))
            try:
                frame = connection.send(drawn["type"], drawn["request_id"], **payload)
                written.append({key: value for key, value in value_of(frame[4:]).items() if key != "payload"})
                errors.append(None)
            except Refusal:
                errors.append({"$not": None})
        send = Send(link=Link(worker_id="W1", side=side), messages=messages)
        self.ask(send, "FRM-12", expect={"errors": errors}, save={"data": "data"})
        self.do(CheckSent(data=variable("data"), expect=written), "FRM-22")

        event = {"version": 1, "type": "event", "worker_id": "W1", "request_id": "R1", "seq": 0}
        event["payload"] = {"kind": "k", "data": draw.pick([NAN, [NAN], 2**53, {"n": -1e300}])}
        self.do(Write(message=event, refused=["unencodable"]), "FRM-19")


def _message(direction: str, draw: Draw, seq: int) -> dict[str, Any]:
    return {**json.loads(inputs.sentence(direction, draw)), "worker_id": "W1", "seq": seq}
