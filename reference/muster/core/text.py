"""Makes any text safe to store as one token."""

import re

from muster.core import grammar
from muster.core.refusal import Refusal

_FOLDED = grammar.pattern("folded")
_SURROGATE = re.compile("[\ud800-\udfff]")


def fold(text: str, limit: int | None = None, joiner: str = "-") -> str:
    """Trims `text`, turns each run of whitespace or controls into `joiner`, and cuts it to `limit`."""
    if _SURROGATE.search(text):
        raise Refusal("bad-value", f"{text[:40]!a} is not valid Unicode text")
    return joiner.join(filter(None, _FOLDED.split(text)))[:limit]
