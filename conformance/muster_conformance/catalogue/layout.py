"""Lays a fixture out for people: a step to a line, so that a change makes a small diff."""

import json
from typing import Any

_WIDTH = 120
_ONE_TO_A_LINE = ("setup", "cases", "steps", "examples")


def laid_out(fixture: dict[str, Any]) -> str:
    return _value(fixture, indent=0, column=0) + "\n"


def _value(value: Any, indent: int, column: int, is_listing: bool = False) -> str:
    """The JSON of a value that begins at `column`, in a line that is indented by `indent`."""
    flat = _flat(value)
    has_listing = isinstance(value, dict) and any(key in value for key in _ONE_TO_A_LINE)
    if not (is_listing or has_listing) and column + len(flat) <= _WIDTH - len("]}]},"):
        return flat
    if isinstance(value, dict) and value:
        return _object(value, indent, column)
    if isinstance(value, list) and value:
        return _array(value, indent, is_listing)
    return flat


def _object(fields: dict[str, Any], indent: int, column: int) -> str:
    """Fields share a line while they fit. One that spans lines, or is prose, has its lines to itself."""
    inner = indent + 1
    text, may_share = "{", True
    for number, (key, value) in enumerate(fields.items()):
        label, is_listing = f"{_flat(key)}: ", key in _ONE_TO_A_LINE
        stands_alone = is_listing or key == "about"
        at = _column_after(text, column) + (len(", ") if number else 0)
        fits = at + len(label) + len(_flat(value)) <= _WIDTH - len("]}]},")
        if number and may_share and fits and not stands_alone:
            text += ", "
        elif number:
            text, at = f"{text},\n{' ' * inner}", inner
        shown = _value(value, inner, at + len(label), is_listing)
        text += label + shown
        may_share = not stands_alone and "\n" not in shown
    return text + "}"


def _array(items: list[Any], indent: int, is_listing: bool) -> str:
    inner = indent + 1
    text = "["
    for number, item in enumerate(items):
        is_plain = not is_listing and not isinstance(item, dict | list)
        if number and is_plain and _column_after(text, 0) + len(_flat(item)) <= _WIDTH - len(", ]}]},"):
            text += f", {_flat(item)}"
        else:
            text += f"{',' if number else ''}\n{' ' * inner}{_value(item, inner, inner)}"
    return text + "]"


def _column_after(text: str, start: int) -> int:
    return len(text.rpartition("\n")[2]) + (0 if "\n" in text else start)


def _flat(value: Any) -> str:
    """JSON in which only the characters that cannot be seen are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)
