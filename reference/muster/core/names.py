"""Short names for people, and file names made from them."""

import re

from muster.core.text import fold

SHORT_NAME_LIMIT = 20
NAME_BYTES = 255

_NOT_IN_FILE_NAMES = re.compile(r'[/\\:*?"<>|]|\.{2,}')


def is_blank(text: str) -> bool:
    return not (fold(text[:64], joiner="") or fold(text, joiner=""))  # the start of most texts settles it


def short_name(title: str | None, brief: str) -> str:
    """The title, or else the first line of the brief that is not blank, on one line and cut short."""
    line = next((line for line in (title or "", *brief.split("\n")) if not is_blank(line)), "")
    return fold(line, SHORT_NAME_LIMIT, " ").strip(" ")


def file_name(prefix: str, text: str, suffix: str) -> str:
    """One path segment that holds as much of `text` as fits. The caller vouches for `prefix` and `suffix`."""
    stem = fold(_NOT_IN_FILE_NAMES.sub(" ", text)).strip(".") or "untitled"
    room = NAME_BYTES - len(prefix.encode()) - len(suffix.encode())
    return prefix + stem.encode()[:room].decode(errors="ignore") + suffix


def well_formed(text: str) -> str:
    """`text` with `?` for each lone surrogate. For text that cannot be refused, such as an error."""
    return text.encode(errors="replace").decode()
