"""The requests of the frames profile."""

from typing import Any, Literal

from muster_conformance.adapters.protocol import Message, request

NAN = "$NaN"

# Any of these refuses a body that is no JSON, or no message. Which one is only advice (FRM-23).
BAD_BODY = ("invalid-json", "invalid-message", "wrong-version", "unknown-type", "invalid-payload")


class Link(Message):
    """A new connection of that worker, as seen from that side."""

    worker_id: str
    side: Literal["supervisor", "worker"]


class Sampled(Message):
    message: dict[str, Any]


@request("frames.sample", returns=Sampled)
class Sample(Message):
    """Gives any valid message that holds `text` once, as a whole string, in a place where any string may stand."""

    text: str


class Encoded(Message):
    data: bytes


@request("frames.encode", returns=Encoded)
class Encode(Message):
    """Makes the frame for one message."""

    message: Any
    limit: int | None = None


class Reading(Message):
    """`count` messages were delivered, and are listed if `echo` was set. `error` is the code that ended the
    stream, or null if the port is waiting for more.
    """

    count: int
    messages: list[Any] | None = None
    error: str | None = None


class Decoded(Message):
    readings: list[Reading]


@request("frames.decode", returns=Decoded)
class Decode(Message):
    """Makes one reading for each list in `cuts`: cuts `data` at those offsets, feeds a new decoder every chunk in
    turn, and then, if `end` is set, ends the stream. With a `link`, the decoder is that connection.
    """

    data: bytes
    cuts: list[list[int]]
    end: bool = False
    echo: bool = True
    limit: int | None = None
    link: Link | None = None


class Outgoing(Message):
    type: str
    request_id: str | None
    payload: dict[str, Any]


class Sent(Message):
    """`data` is all that was written. `errors` has a code for each message that was refused, and null for the rest."""

    data: bytes
    errors: list[str | None]


@request("frames.send", returns=Sent)
class Send(Message):
    """Sends each message in turn on one connection."""

    link: Link
    messages: list[Outgoing]
    limit: int | None = None
