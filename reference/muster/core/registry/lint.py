"""Finds what in a table would be lost, misread, or read differently by different implementations."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from muster.core import grammar
from muster.core.registry import diagnosis, tokens, wids
from muster.core.registry.numbers import MAX_PID, parse_count, parse_pid
from muster.core.registry.row import Row
from muster.core.registry.stamps import parse_stamp
from muster.core.registry.table import Table

UNREADABLE = "REG-6"

_WORD = grammar.pattern("VALUE")
_KEY = re.compile(f"({grammar.expression('SAFE_KEY')})=")
_FOLDED = grammar.pattern("folded")
# Older engines leave spaces in a brief, and append these keys behind it.
_APPENDED_KEYS = frozenset({"proc", "state", "ended_at", "fail", "stop", "lease", "claimed", "receipt"})

# The requirement and the message of each problem in one row.
_Problems = Iterator[tuple[str, str]]


class Problem(NamedTuple):
    line: int
    requirement: str
    message: str


def lint(table: Table) -> Iterator[Problem]:
    if foreign := diagnosis.foreign_format(table):
        yield Problem(1, UNREADABLE, foreign)
        return
    first_lines: dict[str, int] = {}
    for number, line, row in table.numbered():
        if row is None:
            yield from _unless_blank(number, line)
            continue
        first = first_lines.setdefault(row.wid, number)
        if first != number:
            yield Problem(number, "REG-13", f"wid {row.wid!r} already has a row, on line {first}")
        for requirement, message in _problems(row):
            yield Problem(number, requirement, message)


def unreadable_lines(table: Table) -> list[Problem]:
    return [problem for number, line, row in table.numbered() if not row for problem in _unless_blank(number, line)]


def _unless_blank(number: int, line: bytes) -> Iterator[Problem]:
    if line and not diagnosis.is_blank_line(line):
        yield Problem(number, UNREADABLE, f"not a row: {diagnosis.why_unreadable(line)}")


def _problems(row: Row) -> _Problems:
    extra = row.extra
    if not wids.is_safe(row.wid):
        yield "REG-30", f"wid {row.wid[:80]!r} is not safe in a file name"
    if parse_stamp(row.started_at) is None:
        yield "REG-23", _bad_stamp("started_at", row.started_at)
    if diagnosis.is_quoted(extra):
        yield "REG-2", "the fourth column is in quotes, which become part of its first and last tokens"

    pairs = tokens.pairs(extra)
    values = dict(reversed(pairs))
    yield from _values(values)
    # Most rows are plain, distinct tokens with one space between them, and need no closer look.
    if len(values) < len(pairs):
        yield from _conflicts(pairs, values)
    if not extra.isprintable():
        yield from _false_separators(extra, pairs)
    if extra.count(" ") + extra.count("\t") >= len(pairs):
        yield from _tokens_in_text(extra)


def _values(values: dict[str, str]) -> _Problems:
    if (ended_at := values.get("ended_at")) and parse_stamp(ended_at) is None:
        yield "REG-23", _bad_stamp("ended_at", ended_at)
    for key in "proc", "pid":
        if (pid := values.get(key)) and pid != "-" and parse_pid(pid) is None:
            yield "REG-18", f"{key} {pid[:40]!r} is not a pid from 1 to {MAX_PID}"
    if (retries := values.get("retries")) and parse_count(retries) is None:
        yield "REG-20", f"retries {retries[:40]!r} is not a count, so no retry is left"


def _bad_stamp(name: str, text: str) -> str:
    return f"{name} {text[:40]!r} is not a real time of the form YYYY-MM-DD_HH:MM:SSZ"


def _conflicts(pairs: list[tuple[str, str]], first: dict[str, str]) -> _Problems:
    for key, value in pairs:
        if value != first[key]:
            conflict = f"{key[:40]!r} is both {first[key][:40]!r} and {value[:40]!r}"
            if key == "proc":
                yield "REG-25", f"{conflict}, so the owner is unknown"
            else:
                yield "REG-15", f"{conflict}; the first wins"


def _false_separators(extra: str, pairs: list[tuple[str, str]]) -> _Problems:
    """Finds characters that look like a space, or like nothing, but are part of a token."""
    if diagnosis.hides_rows(extra):
        yield "REG-1", "more rows follow a CR on this line, and only LF ends a line"
        return
    for key, value in pairs:
        is_plain_text = key in tokens.FREE_TEXT_KEYS and "=" not in value
        if not is_plain_text and (found := _FOLDED.search(key + value)):
            character = f"U+{ord(found[0][0]):04X}"
            yield "REG-16", f"the token {key[:40]!r} holds {character}, which does not separate words"


def _tokens_in_text(extra: str) -> _Problems:
    """Finds tokens that were probably written as text: those with prose on their far side, or deep in a brief."""
    words = _WORD.findall(extra)
    in_text = in_brief = after_prose = False
    for word, following in zip(words, [*words[1:], "="], strict=False):
        found = _KEY.match(word)
        key = tokens.canonical(found[1]) if found else None
        if key in tokens.FREE_TEXT_KEYS and not in_brief:
            in_text, in_brief = True, key == "brief"
        elif key and in_text:
            before_prose = "=" not in following and key not in tokens.FREE_TEXT_KEYS
            if before_prose or (after_prose and key not in _APPENDED_KEYS and (in_brief or following == "=")):
                yield "REG-34", f"{word[:60]!r} stands in unfolded text, but is read as a token"
        after_prose = key is None
