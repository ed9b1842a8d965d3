"""Spells what JSON readers disagree on as a variable of spec/cases.md, so that all of them load a case alike."""

import json
import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")


def portable(value: Any) -> Any:
    if isinstance(value, dict):
        return {portable(key): portable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [portable(item) for item in value]
    if isinstance(value, str):
        return _SURROGATE.sub(lambda half: f"${{U+{ord(half[0]):X}}}", value)
    return f"${{={json.dumps(value)}}}" if _is_changed_by_a_reader(value) else value


def is_portable(value: Any) -> bool:
    return bool(portable(value) == value)


def _is_changed_by_a_reader(value: Any) -> bool:
    """A reader that has only doubles rounds a large integer, and takes `1.0` for `1`."""
    if isinstance(value, float):
        return value.is_integer() and abs(value) < 1e21
    return isinstance(value, int) and abs(value) > 2**53
