"""Rows, and how they are read from lines.

Lines are read a page at a time. Many readers want only the wid and status of most rows, so a page can put off its
other columns until the first of its rows is asked for one.
"""

import re
from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property
from itertools import count, repeat
from operator import itemgetter

import msgspec

from muster.core import grammar
from muster.core.registry import tokens

_HEADS = re.compile(rf"\n{grammar.expression('head', 'WID', initial='STATUS')}(?=[\t\n])")
_COLUMNS = re.compile(rf"\n{grammar.expression('row', 'WID', 'STARTED_AT', 'EXTRA', initial='STATUS')}(?=\n)")
_DETAILS = itemgetter(1, 3)
_ROW = grammar.pattern("row", "STARTED_AT", "STATUS", "EXTRA")


class Status(StrEnum):
    """The state of a task, not of the process or session that works on it."""

    PROVISIONING = "PROVISIONING"
    RUNNING = "RUNNING"
    DONE = "DONE"
    FAILED = "FAILED"
    STOPPED = "STOPPED"


# However a status is spelt, its first letter says which it is.
_STATUSES = {letter: status for status in Status for letter in (status[0], status[0].lower())}


class Row(msgspec.Struct, frozen=True, gc=False, eq=False):
    """One worker. Make one with `Row.of`, or take it from a table."""

    wid: str
    status: Status
    _page: "Page"
    _index: int

    @staticmethod
    def of(wid: str, started_at: str, status: Status, extra: str) -> "Row":
        [row] = Page(f"{wid}\t{started_at}\t{status}\t{extra}\r\n".encode()).rows()
        return row

    @property
    def started_at(self) -> str:
        return self._page.details[self._index][0]

    @property
    def extra(self) -> str:
        return self._page.details[self._index][1]

    @property
    def columns(self) -> tuple[str, str, Status, str]:
        return self.wid, self.started_at, self.status, self.extra

    @property
    def tokens(self) -> dict[str, str]:
        return tokens.read(self.extra)

    def get(self, key: str) -> str | None:
        """The value of one token, or None if it is absent or empty."""
        values = self.values(key)
        return (values[0] or None) if values else None

    def values(self, key: str) -> list[str]:
        """Every value given for `key`, in order, empty ones included."""
        return tokens.pattern_of(key).findall(self._page.details[self._index][1])

    def as_json(self) -> dict[str, object]:
        return {"wid": self.wid, "started_at": self.started_at, "status": self.status, "tokens": self.tokens}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Row) and self.columns == other.columns

    def __hash__(self) -> int:
        return hash(self.columns)

    def __repr__(self) -> str:
        return f"Row{self.columns}"


class Page:
    """A run of whole lines."""

    def __init__(self, lines: bytes | memoryview) -> None:
        self._lines = lines

    def rows(self) -> list[Row]:
        found = _COLUMNS.findall(self._text())
        self.details = list(map(_DETAILS, found))
        return list(self._rows(found, status_at=2))

    def lazy_rows(self) -> Iterator[Row]:
        """The same rows, sooner and smaller, for a reader who may want only their wids and statuses."""
        return self._rows(_HEADS.findall(self._text()), status_at=1)

    @cached_property
    def details(self) -> list[tuple[str, str]]:
        """The started_at and extra of each row."""
        return list(map(_DETAILS, _COLUMNS.findall(self._text())))

    def _rows(self, found: list[tuple[str, ...]], status_at: int) -> Iterator[Row]:
        statuses = map(_STATUSES.__getitem__, map(itemgetter(status_at), found))
        return map(Row, map(itemgetter(0), found), statuses, repeat(self), count())  # no Python code per row

    def lines(self) -> list[bytes]:
        return self.between_lfs().split(b"\n")[1:-1]

    def only(self, needle: bytes) -> "Page":
        """Those of the lines that hold `needle`."""
        return Page(b"\n".join([line for line in bytes(self._lines).split(b"\n") if line.rfind(needle) >= 0]))

    def between_lfs(self) -> bytes:
        """The lines with no CR at their ends, and each with an LF on either side."""
        data = b"".join((b"\n", self._lines, b"" if self._lines[-1:] == b"\n" else b"\n"))
        return data.replace(b"\r\n", b"\n") if b"\r" in data else data

    def _text(self) -> str:
        """The same, less the lines that are not UTF-8."""
        data = self.between_lfs()
        try:
            return data.decode()
        except UnicodeDecodeError:
            return b"\n".join(line for line in data.split(b"\n") if is_utf8(line)).decode()


def is_utf8(line: bytes) -> bool:
    return line.decode(errors="replace").encode() == line


def is_row(line: bytes) -> bool:
    return is_utf8(line) and bool(_ROW.fullmatch(line.decode()))


def rewritten(line: bytes, row: Row) -> bytes:
    """`line` with the columns of `row`, if it is a row. Its padding stays, as does an unchanged status's spelling."""
    if Page(line).rows() in ([], [row]):
        return line
    text = line.decode().removesuffix("\r")
    old = _ROW.fullmatch(text)
    assert old
    status = old["STATUS"] if _STATUSES[old["STATUS"][0]] == row.status else row.status
    head_end = len(text) if old["EXTRA"] is None else old.start("EXTRA") - 1
    return (
        text[: old.start("STARTED_AT")]
        + row.started_at
        + text[old.end("STARTED_AT") : old.start("STATUS")]
        + status
        + text[old.end("STATUS") : head_end]
        + f"\t{row.extra}"
        + "\r" * line.endswith(b"\r")
    ).encode()
