"""Tells the time for which a supervisor has run from the time that has passed (SUP-36). All times are in seconds."""

LOOK_SECONDS = 0.25
_CATCH_UP_SECONDS = 0.05


class RunningTime:
    """Adds up the time between looks at a monotonic clock, which are due every LOOK_SECONDS.

    A look that comes much later shows that the supervisor was paused or behind. No worker is to blame for that time,
    so it is left out.
    """

    def __init__(self) -> None:
        self._last_look = 0.0
        self._seconds = 0.0

    def look(self, now: float) -> float:
        """Returns the seconds of running, counted from an arbitrary start."""
        self._seconds += min(now - self._last_look, 2 * LOOK_SECONDS)
        self._last_look = now
        return self._seconds


def next_look(left: float, late: float, has_caught_up: bool) -> float | None:
    """Says when a timer looks again, or None if it acts now. It has `left` to run, and this look came `late`."""
    if left > 0:
        return min(left, LOOK_SECONDS)
    if late > LOOK_SECONDS and not has_caught_up:
        return _CATCH_UP_SECONDS  # the time ran out as a pause began, so what came during the pause is read first
    return None
