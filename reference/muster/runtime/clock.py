"""The time of day, as the core wants it."""

import time


def wall_clock() -> int:
    """Whole milliseconds since the Unix epoch."""
    return time.time_ns() // 1_000_000
