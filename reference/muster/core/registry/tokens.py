"""Reads and edits the `key=value` tokens of a row's fourth column."""

import re
from collections.abc import Mapping
from functools import lru_cache

from muster.core import grammar
from muster.core.refusal import Code, Refusal
from muster.core.registry.text import fold

ADDRESS_KEYS = frozenset({"sess", "host", "source", "parent", "report_to"})
FREE_TEXT_KEYS = frozenset({"title", "brief", "ws", "fail", "stop"})

# REG-14: a token is a whole word, and only spaces and tabs separate words (REG-16).
_WORD_START = r"(?<![^ \t])"
_TOKEN = re.compile(_WORD_START + grammar.expression("token", "KEY", "VALUE"))
_SAFE_KEY = grammar.pattern("safe_key")


def canonical(key: str) -> str:
    """Gives the one spelling of a key that has two (REG-17)."""
    return "ws" if key == "workspace" else key


def pairs(extra: str) -> list[tuple[str, str]]:
    """Lists the key and value of every token, in order."""
    found = _TOKEN.findall(extra)
    return [(canonical(key), value) for key, value in found] if "workspace=" in extra else found


def read(extra: str) -> dict[str, str]:
    """Gives every key that has a value. The first occurrence wins, even when it is empty (REG-15)."""
    found = pairs(extra)
    values = dict(found)
    if len(values) < len(found):
        values.update(reversed(found))
    return values if all(values.values()) else {key: value for key, value in values.items() if value}


def write(extra: str, changes: Mapping[str, str]) -> str:
    """Sets each key, or removes it if its value is empty (REG-32). Every value that reaches a table passes here."""
    for key, value in changes.items():
        extra = _put(extra, canonical(key), _storable(key, value))
    return extra + " " if extra.endswith("\r") else extra  # at the end of a line, that CR would be dropped


@lru_cache(256)
def pattern_of(key: str) -> re.Pattern[str]:
    """Matches a whole token of this key (REG-14). It begins with the key, as `re` finds a literal the fastest."""
    spellings = ("ws", "workspace") if canonical(key) == "ws" else (re.escape(key),)
    whole_key = "|".join(rf"{spelling}=(?<![^ \t]{spelling}=)" for spelling in spellings)
    return re.compile(rf"(?:{whole_key})({grammar.expression('VALUE')})?")


def _storable(key: str, value: str) -> str:
    if not _SAFE_KEY.fullmatch(key):
        raise Refusal(Code.BAD_VALUE, f"{key!r} is not a key: use ASCII letters, digits, '_', '.' and '-'")
    folded = fold(value)  # REG-34
    if key in ADDRESS_KEYS and folded != value:  # REG-36
        raise Refusal(Code.BAD_VALUE, f"{key}={value!r} is an address, so it cannot hold whitespace")
    return folded


def _put(extra: str, key: str, value: str) -> str:
    """Leaves exactly one occurrence of the key, or none if the value is empty (REG-32)."""
    token = f"{key}={value}" if value else ""
    # Each piece but the last ends in the separator of an occurrence, which goes when the occurrence does.
    *pieces, last = pattern_of(key).split(" " + extra)[::2]
    if pieces:
        first = pieces.pop(0) + token if token else ""
        return (first + "".join(piece[:-1] for piece in pieces) + last)[1:]
    if not token:
        return extra
    # REG-48: readers that search with a regular expression must meet control keys before any free text.
    if key not in FREE_TEXT_KEYS:
        for found in _TOKEN.finditer(extra):
            if canonical(found["KEY"]) in FREE_TEXT_KEYS:
                return f"{extra[: found.start()]}{token} {extra[found.start() :]}"
    return f"{extra} {token}" if extra else token
