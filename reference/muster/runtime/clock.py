"""The time of day and its zone, as the core wants them."""

import time
from datetime import datetime, timedelta, tzinfo

from muster.core.refusal import Code, Refusal


def wall_clock() -> int:
    """Returns the time in whole milliseconds since the Unix epoch."""
    return time.time_ns() // 1_000_000


def zone_named(name: str | None) -> tzinfo:
    """Finds the zone of stamps without `Z`. With no name, it is the machine's."""
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name) if name else _MachineZone()
    except (KeyError, ValueError, OSError):
        raise Refusal(Code.BAD_SETTINGS, f"{name!r} is not an IANA time zone, such as Asia/Shanghai") from None


class _MachineZone(tzinfo):
    """The standard library offers only the machine's present offset, which is wrong for half of the year."""

    def utcoffset(self, moment: datetime | None) -> timedelta | None:
        try:
            return moment.replace(tzinfo=None).astimezone().utcoffset() if moment else None
        except (OverflowError, ValueError):  # the first and last days of the calendar
            return timedelta()

    def dst(self, moment: datetime | None) -> None:
        return None

    def tzname(self, moment: datetime | None) -> None:
        return None
