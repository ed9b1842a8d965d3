"""The frames profile's requests."""

import math
from itertools import pairwise
from typing import Any

from muster.core.connection import Connection
from muster.core.frames import codec
from muster.core.refusal import Refusal
from muster_conformance.profiles.frames import messages as m
from muster_tools.adapter.server import handles


def _limit(limit: int | None) -> int:
    return codec.DEFAULT_LIMIT if limit is None else limit


def _with_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_nan(item) for item in value]
    return math.nan if value == m.NAN else value


@handles(m.Sample)
def _sample(request: m.Sample) -> m.Sampled:
    envelope = {"version": 1, "type": "run_turn", "worker_id": "W1", "request_id": "R1", "seq": 0}
    return m.Sampled(message={**envelope, "payload": {"text": request.text}})


@handles(m.Encode)
def _encode(request: m.Encode) -> m.Encoded:
    return m.Encoded(data=codec.encode(_with_nan(request.message), _limit(request.limit)))


@handles(m.Decode)
def _decode(request: m.Decode) -> m.Decoded:
    return m.Decoded(readings=[_read(request, offsets) for offsets in request.cuts])


def _read(request: m.Decode, offsets: list[int]) -> m.Reading:
    link, limit = request.link, _limit(request.limit)
    decoder = Connection(link.worker_id, link.side, limit) if link else codec.Decoder(limit)
    chunks = [request.data[low:high] for low, high in pairwise([0, *offsets, len(request.data)])]
    messages = [message for chunk in chunks for message in decoder.feed(chunk)]
    failure = decoder.end() if request.end else decoder.failure
    error = failure.code if failure else None
    return m.Reading(count=len(messages), messages=messages if request.echo else None, error=error)


@handles(m.Send)
def _send(request: m.Send) -> m.Sent:
    connection = Connection(request.link.worker_id, request.link.side, _limit(request.limit))
    sent = m.Sent(data=b"", errors=[])
    for message in request.messages:
        try:
            sent.data += connection.send(message.type, message.request_id, **message.payload)
            sent.errors.append(None)
        except Refusal as refusal:
            sent.errors.append(refusal.code)
    return sent
