"""Shows data in a report. Nothing that a port or a file holds may reach a terminal as a control code, or
a CI runner as a command.
"""

import json
import re
from typing import Any

_LINE_LIMIT = 400
_LINES_LIMIT = 30
_NAMES = {"\t": "⇥", "\r": "␍", "\n": "␊"}
# GitHub's runner obeys `::name::` at the start of a line. It, Azure's and TeamCity's obey `##…[name]` anywhere.
_CI_COMMAND = re.compile(r"(?<!\S):(?=:[a-z])|#(?=#(?:vso|teamcity)?\[)", re.IGNORECASE)


def visible(text: str) -> str:
    """One line, with every invisible character spelled out."""
    return without_ci_commands(text if text.isprintable() else "".join(map(_spelled, text)))


def without_ci_commands(text: str) -> str:
    """Spells out the first character of anything that a CI runner would obey if it stood in the job's log."""
    if "::" not in text and "##" not in text:  # far quicker than the expression
        return text
    return _CI_COMMAND.sub(lambda found: f"<U+{ord(found[0]):04X}>", text)


def _spelled(character: str) -> str:
    if character.isprintable():
        return character
    code = ord(character)
    return _NAMES.get(character) or (f"<{code - 0xDC00:02X}>" if 0xDC80 <= code <= 0xDCFF else f"<U+{code:04X}>")


def shorten(line: str, limit: int = _LINE_LIMIT) -> str:
    if len(line) <= limit:
        return line
    return f"{line[: limit * 3 // 4]} …{len(line) - limit} more… {line[-limit // 4 :]}"


def show_lines(lines: list[str]) -> str:
    if len(lines) > _LINES_LIMIT:
        half = _LINES_LIMIT // 2
        lines = [*lines[:half], f"…{len(lines) - 2 * half} more lines…", *lines[-half:]]
    return "\n".join(visible(shorten(line)) for line in lines)


def show_tail(log: str) -> str:
    return show_lines(log.splitlines()[-12:])


def show_bytes(data: bytes) -> str:
    """A file's lines. A byte that is not UTF-8 appears as `<FF>`."""
    return show_lines(data.decode(errors="surrogateescape").removesuffix("\n").split("\n")) or "(empty)"


def show_value(value: Any) -> str:
    return visible(shorten(json.dumps(value, ensure_ascii=False)))
