"""Short names for people, and file names made from them."""

import re
import unicodedata

from muster.core.registry.text import fold, is_blank

SHORT_NAME_LIMIT = 20
NAME_BYTES = 255

_NOT_IN_FILE_NAMES = re.compile(r'[/\\:*?"<>|]|\.{2,}')


def short_name(title: str | None, brief: str) -> str:
    """Takes the title, or else the first line of the brief that is not blank, and cuts it short (ENG-60)."""
    line = next((line for line in (title or "", *brief.split("\n")) if not is_blank(line)), "")
    return fold(line, SHORT_NAME_LIMIT, " ").strip(" ")


def file_name(prefix: str, text: str, suffix: str) -> str:
    """Makes a file name with as much of `text` as fits. The caller vouches for `prefix` and `suffix`."""
    # APFS refuses a name with a code point that Unicode has not assigned.
    text = "".join(letter for letter in text if unicodedata.category(letter) != "Cn")
    stem = fold(_NOT_IN_FILE_NAMES.sub(" ", text)).strip(".") or "untitled"
    room = NAME_BYTES - len(prefix.encode()) - len(suffix.encode())
    return prefix + stem.encode()[:room].decode(errors="ignore") + suffix
