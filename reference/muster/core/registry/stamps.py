"""Timestamps and ages. An instant is a whole number of milliseconds since the Unix epoch."""

from datetime import UTC, datetime, timedelta, tzinfo

from muster.core import grammar

_STAMP = grammar.pattern("stamp", "DATE_TIME", "UTC")
_EPOCH = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)


def format_stamp(instant: int) -> str:
    """Writes an instant in UTC, rounded down to a second (REG-21)."""
    return f"{datetime.fromtimestamp(instant // 1000, UTC):%Y-%m-%d_%H:%M:%S}Z"


def parse_stamp(text: str, zone: tzinfo = UTC) -> int | None:
    """Reads the instant that a stamp names (REG-21), or gives None if it names no real time (REG-23)."""
    found = _STAMP.fullmatch(text)
    if not found:
        return None
    try:
        wall_clock = datetime.fromisoformat(found["DATE_TIME"])
    except ValueError:
        return None
    if found["UTC"] or zone is UTC:
        return (wall_clock - _EPOCH) // _MILLISECOND
    # REG-22: a stamp without `Z` is in the zone. Where the clocks change it has two readings, and the later one never
    # shortens a grace period.
    return 1000 * int(max(wall_clock.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)))


def has_aged(stamp: str, now: int, limit_ms: int, zone: tzinfo = UTC) -> bool | None:
    """Tells whether a stamp's age has reached the limit, or None if it is unreadable or in the future (REG-24).

    An age is reached at the very millisecond at which it equals the limit (REG-45).
    """
    instant = parse_stamp(stamp, zone)
    if instant is None or instant > now:
        return None
    return now - instant >= limit_ms
