"""The coordinator's inbox, in which a worker may deliver without a report (DSP-23)."""

from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import suppress

import msgspec


class _Line(msgspec.Struct):
    sender: str = msgspec.field(name="from")


_decode = msgspec.json.Decoder(_Line).decode


def who_delivered(lines: Iterable[bytes]) -> set[str]:
    senders = set()
    for line in lines:
        with suppress(ValueError, RecursionError):  # half a line, or someone else's kind of message
            sender = _decode(line.removeprefix(BOM_UTF8)).sender
            if f"WORKER_{sender}_FAILED".encode() not in line:
                senders.add(sender)
    return senders
