"""The checks that stand for a look at the saved table. They rest on its bytes, and never on the port's own reader."""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from typing import Any

from muster_conformance.catalogue.vectors.checks import (
    NoVector,
    Outcomes,
    Universe,
    either,
    every,
    fitting,
    none_of,
    one_of,
    pointer,
)

_ANY_TOKEN = {"$each": {"$regex": "[^=]+=.*"}}
# The regular expressions by which cases say that one key stands before another, and that a row's `extra` is free.
_ORDER = re.compile(r"\(\.\* \)\?(?P<word>(?P<key>\w+)=\w+) \(\.\* \)\?\((?P<later>[\w|]+)\)=\.\*")
_FREE_TEXT = re.compile(r"\[\^\r?\n\]\*")
_FREE = "\0"
_SPECIAL = re.compile(r"[][\\.*+?(){}|^$]")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def exactly(table: bytes | None) -> Outcomes:
    lines = [] if table is None else table.split(b"\n")
    return every([*(_line(number, line) for number, line in enumerate(lines)), _no_line(len(lines))])


def _line(number: int, line: bytes) -> Outcomes:
    return one_of(pointer("lines", number), b64encode(line).decode())


def _no_line(number: int) -> Outcomes:
    return one_of(pointer("lines", number), None)


def _at_least(at: str, count: int) -> Outcomes:
    return none_of(at, None, *range(1, count))


def of_file(pattern: Any, universe: Universe) -> Outcomes:
    """For the step `file`: a whole text, or a `$regex` that fixes every line but for the columns of some rows."""
    if pattern is None or isinstance(pattern, str):
        return exactly(None if pattern is None else encoded(pattern))
    if "$regex" not in pattern:
        raise NoVector("no list of values stands for its pattern for the whole file")
    text = _FREE_TEXT.sub(_FREE, pattern["$regex"])
    endings = ["", "\n"] if text.endswith("\n?") else [""]
    texts = (text.removesuffix("\n?") + ending for ending in endings)
    return either(every(_of_lines(each.split("\n"), universe)) for each in texts)


def _of_lines(lines: list[str], universe: Universe) -> Iterator[Outcomes]:
    for number, line in enumerate(lines):
        if _FREE in line:
            wid, *columns = line.partition(_FREE)[0].split("\t")[:-1]
            row = {"line": number} | {
                name: {"$regex": column} if _SPECIAL.search(column) else column
                for name, column in zip(("started_at", "status"), columns, strict=False)
            }
            if len(columns) == 2:  # otherwise the free text may end in a CR
                row["cr"] = line.endswith("\r")
            yield fitting(row, pointer("rows", wid), universe)
        elif _SPECIAL.search(line):
            raise NoVector("no list of values stands for its pattern for a line of the file")
        else:
            yield _line(number, encoded(line))
    yield _no_line(len(lines))


def of_table(step: dict[str, Any], before: bytes, universe: Universe) -> Outcomes:
    """For the step `registry.table`. `before` is the table that the request was given."""
    kept = Counter(b64encode(encoded(line)).decode() for line in step.get("keeps", ()))
    parts = [_at_least(pointer("copies", line), count) for line, count in kept.items()]
    if (count := step.get("lines")) is not None:
        parts.append(one_of("/filled", count or None))
    old_rows = [line.split("\t") for line in before.decode(errors="replace").split("\n") if line.count("\t") >= 3]
    for wid, pattern in step.get("rows", {}).items():
        # A row may keep the spelling that it had: its padding, a byte order mark, a status in lower case.
        old = [columns for columns in old_rows if columns[0].strip("\ufeff ") == wid]
        places = [pointer("rows", spelt) for spelt in dict.fromkeys([wid, *(columns[0] for columns in old)])]
        if pattern is None:
            parts += [one_of(at, None) for at in places]
        else:
            parts.append(either(every(_of_row(pattern, at, old, universe)) for at in places))
    return every(parts)


def _of_row(pattern: dict[str, Any], at: str, old: list[list[str]], universe: Universe) -> Iterator[Outcomes]:
    yield none_of(f"{at}/line", None)
    for field, inner in pattern.items():
        match field, inner:
            case "started_at", _:
                yield fitting(inner, f"{at}/started_at", universe)
            case "status", str():
                kept = [columns[2] for columns in old if columns[2].strip().upper().startswith(inner)]
                padded = [columns[2].replace(columns[2].strip(), inner) for columns in old]
                yield one_of(f"{at}/status", *dict.fromkeys([inner, *kept, *padded]))
            case "tokens", dict():
                yield from (_of_token(key, value, at, universe) for key, value in inner.items())
            case "occurrences", dict():
                yield from (_of_occurrences(key, count, at) for key, count in inner.items())
            case "words", _:
                yield _of_words(inner, at)
            case "extra", {"$regex": str(expression)} if order := _ORDER.fullmatch(expression):
                yield _at_least(at + pointer("words", order["word"]), 1)
                later = order["later"].split("|")
                yield either(_at_least(at + pointer("tokens", key, 1, "after", order["key"]), 1) for key in later)
            case _:
                raise NoVector(f"no list of values stands for its pattern for a row's {field}")


def _spellings(key: str) -> list[str]:
    return ["ws", "workspace"] if key == "ws" else [key]  # REG-17


def _of_token(key: str, pattern: Any, at: str, universe: Universe) -> Outcomes:
    """The first occurrence wins, and an empty value is absent (REG-15)."""
    places = [at + pointer("tokens", spelt, 1, "value") for spelt in _spellings(key)]
    match pattern:
        case None:
            return every(one_of(place, None, "") for place in places)
        case {"$not": None}:
            return either(none_of(place, None, "") for place in places)
        case {"$any": options}:
            return either(_of_token(key, option, at, universe) for option in options)
    return either(fitting(pattern, place, universe) for place in places)


def _of_occurrences(key: str, count: Any, at: str) -> Outcomes:
    places = [at + pointer("keys", spelt) for spelt in _spellings(key)]
    return either(every(fitting(count if other == place else None, other) for other in places) for place in places)


def _of_words(pattern: Any, at: str) -> Outcomes:
    match pattern:
        case {"$all": parts}:
            return every(_of_words(part, at) for part in parts)
        case {"$contains": words} if all(isinstance(word, str) for word in words):
            return every(_at_least(at + pointer("words", word), count) for word, count in Counter(words).items())
        case _ if pattern == _ANY_TOKEN:
            return one_of(at + pointer("keys", ""), None)
    raise NoVector("no list of values stands for its pattern for a row's words")
