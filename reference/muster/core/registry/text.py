"""Makes any text safe to store as one token, or to show on one line."""

import re

from muster.core import grammar
from muster.core.refusal import Code, Refusal

_FOLDED = grammar.pattern("folded")
_SURROGATE = re.compile("[\ud800-\udfff]")


def fold(text: str, limit: int | None = None, joiner: str = "-") -> str:
    """Trims `text`, turns each run of whitespace or controls into `joiner`, and cuts it to `limit`.

    Whitespace and controls are the grammar's `FOLDED` (REG-34, REG-35). A lone surrogate is refused (REG-36).
    """
    if _SURROGATE.search(text):
        raise Refusal(Code.BAD_VALUE, f"{text[:40]!a} is not valid Unicode text")
    return joiner.join(filter(None, _FOLDED.split(text)))[:limit]


def is_blank(text: str) -> bool:
    """Tells whether folding would leave nothing of the text."""
    return not (fold(text[:64], joiner="") or fold(text, joiner=""))  # the start of most texts settles it


def is_word(text: str) -> bool:
    """Tells whether a token can hold `text` just as it is."""
    return fold(text) == text


def well_formed(text: str) -> str:
    """Puts `?` for each lone surrogate, in a text that cannot be refused, such as an error."""
    return text.encode(errors="replace").decode()
