"""What a worker has delivered: a report, or else a line in the coordinator's inbox (DSP-23)."""

from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from muster.core.dispatcher.effects import Operation, ReadInbox
from muster.core.engine.deliverables import Deliverable


class _Line(msgspec.Struct):
    sender: str = msgspec.field(name="from")


_decode = msgspec.json.Decoder(_Line).decode


def with_inbox(reports: dict[str, Deliverable]) -> Operation[dict[str, Deliverable]]:
    """Completes what the reports say, by wid, with one reading of the inbox. An error is not an absence (DSP-23)."""
    without = {wid for wid, report in reports.items() if report.outcome == "none"}
    if not without:
        return reports
    try:
        senders = yield from ReadInbox()
    except FileNotFoundError:
        return reports
    except OSError as error:
        return reports | dict.fromkeys(without, Deliverable("unknown", reason=str(error)))
    return reports | dict.fromkeys(without & senders, Deliverable("ok"))


def who_delivered(lines: Iterable[bytes]) -> set[str]:
    """Gives the wids that have a line in the inbox which admits no failure."""
    senders = set()
    for line in lines:
        with suppress(ValueError, RecursionError):  # half a line, or someone else's kind of message
            sender = _decode(line.removeprefix(BOM_UTF8)).sender
            if f"WORKER_{sender}_FAILED".encode() not in line:
                senders.add(sender)
    return senders
