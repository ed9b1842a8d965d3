"""Numbers in tokens, read the same way in every language."""

from functools import lru_cache

from muster.core import grammar

MAX_PID = 2**31 - 1

_PID = grammar.pattern("pid")
_COUNT = grammar.pattern("count")


@lru_cache(1024)  # a table has many rows, and few owners
def parse_pid(text: str) -> int | None:
    """Reads a pid that is safe to probe, and gives None for any other text (REG-18)."""
    return int(text) if _PID.fullmatch(text) and int(text) <= MAX_PID else None


def parse_count(text: str | None) -> int | None:
    """Reads a count, which is 0 if absent (REG-19). A malformed one is None, and counts as used up (REG-20)."""
    if text is None:
        return 0
    return int(text) if _COUNT.fullmatch(text) else None
