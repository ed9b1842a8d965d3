"""Tells the time for which a supervisor has run from the time that has passed."""

LOOK_SECONDS = 0.25


class RunningTime:
    """Adds up the time between looks at a monotonic clock, which are due every LOOK_SECONDS.

    A look that comes much later shows that the supervisor was paused or behind. No worker is to blame for that time,
    so it is left out (SUP-36).
    """

    def __init__(self) -> None:
        self._last_look = 0.0
        self._seconds = 0.0

    def look(self, now: float) -> float:
        """Returns the seconds of running, counted from an arbitrary start."""
        self._seconds += min(now - self._last_look, 2 * LOOK_SECONDS)
        self._last_look = now
        return self._seconds
