"""Call your own code from here. `muster spec registry` gives the rules, and ends with these requests."""

import re
from datetime import UTC, datetime
from typing import Any


class Refusal(Exception):
    """Raise this to decline on purpose, with a code from the spec: `raise Refusal("wid-taken")`."""


def read(path: str, keys: list[str]) -> dict[str, Any]:
    """Returns `{"rows": [{"wid", "started_at", "status", "tokens"}]}`, with those of `keys` that have a value."""
    raise NotImplementedError


def find(path: str, wid: str, keys: list[str]) -> dict[str, Any]:
    """Returns `{"row": …}`, as in `read`, or `{"row": None}`."""
    raise NotImplementedError


def numbers(path: str, wid: str) -> dict[str, Any]:
    """Returns `{"owner", "retries"}`. Each is None if it is unknown."""
    raise NotImplementedError


def age(stamp: str, now: int, limit_ms: int, zone: str) -> dict[str, Any]:
    """Returns `{"at", "reached"}`. Each is None if it is unknown."""
    found = re.fullmatch(r"(\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d)Z?", stamp, re.ASCII)
    try:
        at = 1000 * int(datetime.fromisoformat(found[1] if found else "").replace(tzinfo=UTC).timestamp())
    except ValueError:
        return {"at": None, "reached": None}
    return {"at": at, "reached": None if at > now else now - at >= limit_ms}


def summary(path: str, pid: int) -> dict[str, Any]:
    """Returns `{"total", "by_status", "by_state"}` for the rows of `pid`."""
    raise NotImplementedError


def add(path: str, pid: int, now: int, wid: str, status: str, tokens: dict[str, str]) -> None:
    raise NotImplementedError


def set_tokens(path: str, pid: int, wid: str, tokens: dict[str, str]) -> None:
    raise NotImplementedError


def move(path: str, pid: int, now: int, wid: str, event: str, reason: str) -> None:
    raise NotImplementedError
