"""Finds what in a table would be lost, misread, or read differently by different implementations."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from muster.core import diagnosis, grammar, tokens, wids
from muster.core.numbers import MAX_PID, parse_count, parse_pid
from muster.core.row import Row
from muster.core.stamps import parse_stamp
from muster.core.table import Table

UNREADABLE = "REG-6"

_WORD = grammar.pattern("VALUE")
_KEY = re.compile(f"({grammar.expression('SAFE_KEY')})=")
# Older engines leave spaces in a brief, and append these keys behind it.
_APPENDED_KEYS = frozenset({"proc", "state", "ended_at", "fail", "stop", "lease", "claimed", "receipt"})


class Finding(NamedTuple):
    line: int
    requirement: str
    message: str


def lint(table: Table) -> Iterator[Finding]:
    if foreign := diagnosis.foreign_format(table):
        yield Finding(1, UNREADABLE, foreign)
        return
    first_lines: dict[str, int] = {}
    for number, line, row in table.numbered():
        if row is None:
            if not diagnosis.is_blank(line):
                yield Finding(number, UNREADABLE, f"not a row: {diagnosis.why_unreadable(line)}")
            continue
        first = first_lines.setdefault(row.wid, number)
        if first != number:
            yield Finding(number, "REG-13", f"wid {row.wid!r} already has a row, on line {first}")
        for check in _columns, _values, _conflicts, _leaks:
            for requirement, message in check(row):
                yield Finding(number, requirement, message)


def _columns(row: Row) -> Iterator[tuple[str, str]]:
    if not wids.is_safe(row.wid):
        yield "REG-30", f"wid {row.wid[:80]!r} is not safe in a file name"
    if parse_stamp(row.started_at) is None:
        yield "REG-23", _bad_stamp("started_at", row.started_at)
    if diagnosis.hides_rows(row.extra):
        yield "REG-1", "more rows follow a CR on this line, and only LF ends a line"
    if row.extra.startswith('"') and row.extra.endswith('"'):
        yield "REG-2", "the fourth column is in quotes, which become part of its first and last tokens"


def _values(row: Row) -> Iterator[tuple[str, str]]:
    values = row.tokens
    if "ended_at" in values and parse_stamp(values["ended_at"]) is None:
        yield "REG-23", _bad_stamp("ended_at", values["ended_at"])
    for key in "proc", "pid":
        if values.get(key, "-") != "-" and parse_pid(values[key]) is None:
            yield "REG-18", f"{key} {values[key][:40]!r} is not a pid from 1 to {MAX_PID}"
    if parse_count(values.get("retries")) is None:
        yield "REG-20", f"retries {values['retries'][:40]!r} is not a count, so no retry is left"


def _bad_stamp(name: str, text: str) -> str:
    return f"{name} {text[:40]!r} is not a real time of the form YYYY-MM-DD_HH:MM:SSZ"


def _conflicts(row: Row) -> Iterator[tuple[str, str]]:
    first: dict[str, str] = {}
    for key, value in tokens.pairs(row.extra):
        if first.setdefault(key, value) != value:
            conflict = f"{key[:40]!r} is both {first[key][:40]!r} and {value[:40]!r}"
            if key == "proc":
                yield "REG-25", f"{conflict}, so the owner is unknown"
            else:
                yield "REG-15", f"{conflict}; the first wins"


def _leaks(row: Row) -> Iterator[tuple[str, str]]:
    """A token with prose on its far side, or deep in a brief, was probably written as text."""
    words = _WORD.findall(row.extra)
    in_text = in_brief = after_prose = False
    for word, following in zip(words, [*words[1:], "end="], strict=False):
        found = _KEY.match(word)
        key = tokens.canonical(found[1]) if found else None
        if key in tokens.FREE_TEXT_KEYS and not in_brief:
            in_text, in_brief = True, key == "brief"
        elif key and in_text:
            before_prose = "=" not in following and key not in tokens.FREE_TEXT_KEYS
            if before_prose or (in_brief and after_prose and key not in _APPENDED_KEYS):
                yield "REG-34", f"{word[:60]!r} stands in unfolded text, but is read as a token"
        after_prose = key is None
