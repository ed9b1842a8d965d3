"""Chooses the points at which a trouble is tried.

The suite cannot see the port's code, so it guesses which points are the same place in it: those with the same call on
the same kind of file, in the same kind of step, on the way to the same milestone. Of those, one stands for all.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Literal

from muster_conformance.scenes.variables import TABLE
from muster_conformance.sweeps.points import FOLDER, LOG, Event, Point, Trouble

# With `few`, the calls of one locked write count as two, and the files of one subfolder as one where that is enough.
Depth = Literal["few", "unlike", "all"]


def unlike_points(events: Iterable[Event], trouble: Trouble, depth: Depth, seen: set[Hashable]) -> Iterator[Point]:
    """The points for this trouble that are like none in `seen`, to which it adds them."""
    for event in events:
        if _suits(event, trouble):
            key = _coarse_key(event, trouble) if depth == "few" else _fine_key(event, trouble)
            if depth == "all" or (key is not None and (trouble, key) not in seen):
                seen.add((trouble, key))
                yield event.point


def log_folder_points(events: Iterable[Event]) -> set[Point]:
    """The points at which the port makes the table's folder only so as to write a log in it.

    One such call just before a log is opened may be chance. So none counts unless there is one before every opening.
    """
    points, latest = set[Point](), None
    for point in (event.point for event in events):
        if (point.call, point.file) == ("mkdir", FOLDER):
            latest = point
        elif (point.call, point.file) == ("create", LOG):
            if latest is None:
                return set()
            points.add(latest)
            latest = None
        elif point.file not in (FOLDER, LOG):
            latest = None
    return points


def _suits(event: Event, trouble: Trouble) -> bool:
    point = event.point
    match trouble:
        case "round" | "stop":  # where a port has to go on serving requests
            return point.is_callback or point.call == "take"
        case "stall":  # at any other call the thread would only be slow, and nothing else would happen meanwhile
            return point.is_callback or point.call in ("take", "send", "rename", "sync")
        case "rival":  # under the lock, a rival could only wait
            return not event.is_locked and (point.is_callback or point.is_in_folder)
        case "kill" | "outage":
            return point.is_callback or point.is_in_folder
    return point.call != "send"


def _fine_key(event: Event, trouble: Trouble) -> Hashable:
    if event.point.is_start_up:
        return event.point.call, event.point.file
    if event.point.call == "send":  # what is written cannot be told from the call
        return event.during, event.point
    if trouble == "kill":  # only what has been changed outlasts the process
        return event.during, event.previous, event.following, event.is_locked
    milestones = () if trouble == "lasting-error" else (event.previous, event.following)
    return event.during, event.point.call, event.point.file, event.is_missing, event.is_locked, milestones


def _coarse_key(event: Event, trouble: Trouble) -> Hashable | None:
    """None leaves the point out."""
    point, during = event.point, event.during
    saves = point.file == TABLE and point.is_change
    waits = point.is_callback or point.call == "take"
    match trouble:
        case "kill":
            return (during, event.previous) if event.previous else None
        case "outage":
            return (during, event.previous) if not event.is_locked else None
        case "rival" | "round" | "stop":
            return (during, point.call, event.following) if waits else None
        case "stall" if point.call == "send":
            return during, point
        case "stall":
            return (during, point.call, event.following) if waits or saves else None
    if point.is_start_up:  # each takes a new process
        return point.file if point.call in ("open", "stat") and trouble == "error" else None
    if saves or point.call == "take":
        return during, point.call, event.following if saves and trouble == "error" else ""
    if point.is_on_table and (event.is_locked or point.file not in (TABLE, FOLDER)):
        return None
    if trouble == "lasting-error" or point.call in ("stat", "read", "write", "chmod", "sync"):
        return during, point.call, point.file, event.is_missing
    return during, point.call, point.file, event.is_missing, event.previous
