"""Timestamps and ages. An instant is a whole number of milliseconds since the Unix epoch."""

from datetime import UTC, datetime, timedelta, tzinfo

from muster.core import grammar

_STAMP = grammar.pattern("stamp", "DATE_TIME", "UTC")
_EPOCH = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)


def format_stamp(instant: int) -> str:
    return f"{datetime.fromtimestamp(instant // 1000, UTC):%Y-%m-%d_%H:%M:%S}Z"


def parse_stamp(text: str, zone: tzinfo = UTC) -> int | None:
    """The instant that `text` names, or None. `zone` applies to a stamp without `Z`."""
    found = _STAMP.fullmatch(text)
    if not found:
        return None
    try:
        wall_clock = datetime.fromisoformat(found["DATE_TIME"])
    except ValueError:
        return None
    if found["UTC"] or zone is UTC:
        return (wall_clock - _EPOCH) // _MILLISECOND
    # Where the clocks change, one stamp has two readings. The later one never shortens a grace period.
    return 1000 * int(max(wall_clock.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)))


def has_aged(stamp: str, now: int, limit_ms: int, zone: tzinfo = UTC) -> bool | None:
    """Whether `limit_ms` have passed since `stamp`. None if it is unreadable or lies in the future."""
    instant = parse_stamp(stamp, zone)
    if instant is None or instant > now:
        return None
    return now - instant >= limit_ms
