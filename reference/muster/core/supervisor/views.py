"""A queue of one worker's events. The handle puts events in and never looks at it, so a view only looks (SUP-28)."""

from collections import deque

from muster.core.frames.envelope import Display

DEFAULT_SIZE = 256  # SUP-30


class EventQueue:
    """Keeps the newest `size` events that are unread (SUP-29), and counts those that it has `dropped` (SUP-30)."""

    def __init__(self, size: int) -> None:
        self.dropped = 0
        self.is_closed = False
        self._events: deque[Display] = deque(maxlen=size)

    def show(self, event: Display) -> None:
        if len(self._events) == self._events.maxlen:
            self.dropped += 1
        self._events.append(event)

    def take(self) -> list[Display]:
        """Takes all that is unread, without waiting."""
        events = list(self._events)
        self._events.clear()
        return events

    def close(self) -> None:
        """Ends the flow of events. What the view holds can still be read (SUP-28)."""
        self.is_closed = True
