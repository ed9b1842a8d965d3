"""The folder's feed: one line of JSON for each event of each of its servers.

A server only appends to the file, and each reader reads the file at its own pace. So no reader can hold up a worker.
"""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from muster.core.registry.stamps import format_stamp
from muster.core.server.events import Event, Kind, quoted
from muster.runtime.clock import wall_clock
from muster.runtime.logs import append_lines

FEED = "events.jsonl"

_UNWRITTEN_LIMIT = 10_000
_PAGE_BYTES = 1 << 18
_DECODER = msgspec.json.Decoder(Event)


class Feed:
    """Writes events, and calls `on_event` after each. Those that the disk does not take wait for `flush`."""

    def __init__(self, base: Path, alert: Callable[[str], None], on_event: Callable[[], None]) -> None:
        self._path = base / FEED
        self._alert, self._on_event = alert, on_event
        self._unwritten: deque[bytes] = deque(maxlen=_UNWRITTEN_LIMIT)
        self._has_failed = False

    def tell(
        self,
        kind: Kind,
        wid: str | None,
        text: str = "",
        *,
        by: str | None = None,
        outcome: str | None = None,
        approval_id: str | None = None,
    ) -> None:
        now, approval_id = format_stamp(wall_clock()), approval_id and quoted(approval_id)
        event = Event(time=now, kind=kind, wid=wid, by=by, outcome=outcome, approval_id=approval_id, text=quoted(text))
        self._unwritten.append(msgspec.json.encode(event) + b"\n")
        self.flush()
        self._on_event()

    def flush(self) -> None:
        try:
            while self._unwritten:
                append_lines(self._path, self._unwritten[0])
                self._unwritten.popleft()
            self._has_failed = False
        except OSError as error:
            if not self._has_failed:
                self._has_failed = True  # first, since an alert is an event too
                self._alert(
                    f"{FEED} cannot be written, so its last {_UNWRITTEN_LIMIT:,} events wait in memory: {error}"
                )


class Page(NamedTuple):
    """`end` is the id after which to go on reading."""

    events: list[Event]
    end: int


def read_events(base: Path, after: int, wid: str | None) -> Page:
    """Reads some of the events past an id. `end` equals `after` once there are no more. A torn line is no event."""
    try:
        with open(base / FEED, "rb") as file:
            if after > os.fstat(file.fileno()).st_size:  # the file was removed or emptied, and has begun again
                after = 0
            file.seek(after)
            lines = file.readlines(_PAGE_BYTES)
    except FileNotFoundError:
        return Page([], 0)
    events, needle = [], msgspec.json.encode(wid) if wid else b""
    for line in lines:
        if not line.endswith(b"\n"):  # it is still being written
            break
        after += len(line)
        if needle in line:
            with suppress(ValueError):
                event = _DECODER.decode(line)
                if wid in (None, event.wid):
                    events.append(msgspec.structs.replace(event, id=after))
    return Page(events, after)
