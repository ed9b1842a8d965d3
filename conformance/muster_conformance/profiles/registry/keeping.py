"""Compares a table after a write with the one before it: all that was not to change has to be there still."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import zip_longest

from muster.core import grammar
from muster.core.registry import diagnosis, tokens
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster.core.registry.text import fold
from muster_conformance.text import show_bytes, show_value

# A port may write these in any change of its own rows (REG-31).
PORTS_OWN_KEYS = frozenset({"lease", "claimed", "stop", "inst"})
_NEVER_GIVEN = PORTS_OWN_KEYS | {"proc", "pid", "ended_at", "fail"}
# What an event may change in a row beside its status (REG-39, REG-42, REG-46).
CHANGED_BY = {
    "finish": ["ended_at", "state"],
    "fail": ["ended_at", "state", "fail"],
    "stop": ["ended_at", "state", "stop"],
    "retry": ["started_at", "state", "retries", "sess"],
    "start": ["state"],
}


def words_of(row: Row) -> list[str]:
    return [word for word in row.extra.replace("\t", " ").split(" ") if word]


def key_of(word: str) -> str | None:
    """Gives the key of a token, and None for prose (REG-14)."""
    key, equals, _ = word.partition("=")
    return tokens.canonical(key) if key and equals else None


def settable_tokens(row: Row) -> dict[str, str]:
    """Gives those of a row's tokens that a request may give to a new row, as they would be stored."""
    folded = {key: fold(value) for key, value in row.tokens.items() if grammar.pattern("safe_key").fullmatch(key)}
    return {key: value for key, value in folded.items() if value and key not in _NEVER_GIVEN}


def lost_words(before: Table, after: Table, wids: Collection[str], changed: Collection[str]) -> Iterator[str]:
    """Tells what the changed rows have lost (REG-32, REG-38)."""
    free = PORTS_OWN_KEYS.union(changed)
    new_rows = {row.wid: row for row in after.rows if row.wid in wids}
    for old in (row for row in before.rows if row.wid in wids):
        if (new := new_rows.get(old.wid)) is None:
            yield f"the row {old.wid} was lost"
        elif lost := Counter(word for word in words_of(old) if key_of(word) not in free) - Counter(words_of(new)):
            yield f"the row {old.wid} lost {show_value(next(iter(lost)))}, which the request did not name"
        elif gone := sorted(key for key in PORTS_OWN_KEYS.difference(changed) if old.get(key) and not new.get(key)):
            yield f"the row {old.wid} lost its `{gone[0]}`, which the request did not name"
        elif new.started_at != old.started_at and "started_at" not in changed:
            yield f"the row {old.wid} started at {old.started_at}, and now at {new.started_at}"


def lost_lines(before: Table, after: Table, wids: Collection[str]) -> Iterator[str]:
    """Tells which of the other lines differ in more than a reader discards (REG-43)."""
    old, new = (Counter(_other_lines(table, wids)) for table in (before, after))
    yield from (f"this line was lost or changed: {show_bytes(line)}" for line in old - new)
    yield from (f"this line was added: {show_bytes(line)}" for line in new - old)


def _other_lines(table: Table, wids: Collection[str]) -> Iterator[bytes]:
    for _, line, row in table.numbered():
        if not (row and row.wid in wids) and not diagnosis.is_blank_line(line):
            columns = line.split(b"\t", 3)
            yield b"\t".join([column.strip(b" ") for column in columns[:3]] + columns[3:])


def moved_bytes(before: Table, after: Table, wids: Collection[str]) -> Iterator[str]:
    """Tells which lines are not in their places with their very bytes. New rows go last (REG-44)."""
    for number, (old, new) in enumerate(zip_longest(_layout(before, wids), _layout(after, wids)), 1):
        if old is not None and old != new:
            yield f"line {number} was {show_bytes(old)}, and is now {'gone' if new is None else show_bytes(new)}"


def _layout(table: Table, wids: Collection[str]) -> Iterator[bytes]:
    """Yields each line as it is stored. Of a changed row, only the wid and the CR count."""
    for stored, (_, _, row) in zip(table.to_bytes().split(b"\n"), table.numbered(), strict=False):
        cr = b"\r" if stored.endswith(b"\r") else b""
        yield f"{row.wid}\t…".encode() + cr if row and row.wid in wids else stored
