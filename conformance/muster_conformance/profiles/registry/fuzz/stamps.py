"""Stamps in several zones, and their ages at the limit and on either side of it."""

from datetime import datetime
from zoneinfo import ZoneInfo

from muster.core.registry.stamps import has_aged, parse_stamp
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import NOW, Model
from muster_conformance.profiles.registry.messages import ReadAge

_ZONES = ["UTC", "Asia/Shanghai", "America/New_York", "Europe/Berlin"]
_YEARS = ["2026", "2025", "2024", "2000", "2100", "1970", "2038", "9998"]
_DAYS = ["03-01", "01-01", "02-28", "02-29", "02-30", "02-31", "04-31", "12-31", "13-01", "00-10", "06-00"]
_TIMES = ["12:00:00", "00:00:00", "23:59:59", "07:08:09", "01:30:00", "25:00:00", "00:60:00", "00:00:61"]
_CLOCK_CHANGES = ["2025-11-02", "2025-10-26", "2025-03-09", "2025-03-30"]  # in New York and Berlin


class Stamps(Model):
    rule = "REG-21"
    share = 0.5
    independent = True

    def run(self, draw: Draw) -> None:
        for each in draw.several(12, 30):
            self._probe(each)

    def _probe(self, draw: Draw) -> None:
        stamp, zone = _stamp(draw.part()), draw.pick(_ZONES if self.has("zones") else _ZONES[:1])
        at = parse_stamp(stamp, ZoneInfo(zone))
        if at is not None and _has_two_readings(stamp, at, ZoneInfo(zone)):
            return
        now = NOW if at is None else at + draw.pick([0, 1, -1, 999, 1000, 599_999, 600_000, 600_001])
        rule = "REG-23" if at is None else "REG-21" if stamp.endswith("Z") else "REG-22"
        needs = [] if zone == "UTC" else ["zones"]
        self.ask(ReadAge(stamp=stamp, now=now, zone=zone), rule, (), needs, expect={"at": at})
        for limit in 0, 600_000:
            age = ReadAge(stamp=stamp, now=now, zone=zone, limit_ms=limit)
            reached = has_aged(stamp, now, limit, ZoneInfo(zone))
            is_close = at is not None and abs(now - at - limit) < 1000
            expect = {"reached": {"$not": True} if reached is None else reached}
            self.ask(age, "REG-45" if is_close else "REG-24", {rule} - {"REG-21"}, needs, expect=expect)


def _stamp(draw: Draw) -> str:
    match draw.weighted({"odd day": 3, "clock change": 2, "any": 2, "no stamp": 1}):
        case "odd day":
            return f"{draw.pick(_YEARS)}-{draw.pick(_DAYS)}_{draw.pick(_TIMES)}{draw.pick(['Z', '', 'Z', 'Zx'])}"
        case "clock change":
            return f"{draw.pick(_CLOCK_CHANGES)}_0{draw.pick('123')}:30:00"
        case "any":
            day = f"{1970 + draw.below(8029)}-{1 + draw.below(12):02}-{1 + draw.below(31):02}"
            return f"{day}_{draw.below(24):02}:{draw.below(60):02}:{draw.below(60):02}{draw.pick(['Z', ''])}"
    return draw.pick(["soon", "-", "1"])


def _has_two_readings(stamp: str, at: int, zone: ZoneInfo) -> bool:
    """Tells a local time that may lie before 1970 (REG-23), or that is in the hour which is skipped (REG-22)."""
    if stamp.endswith("Z"):
        return False
    return at < 86_400_000 or f"{datetime.fromtimestamp(at // 1000, zone):%H:%M}" != stamp[11:16]
