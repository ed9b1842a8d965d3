"""A registry table: its bytes, and views of them.

The bytes are the only state, and an edit splices them. So any bytes make a table, and nothing that a reader
did not understand can be lost.
"""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, count

from muster.core.registry.row import Page, Row, is_row, rewritten

_PAGE_BYTES = 1 << 16  # a page, its text and its matches fit in the processor's cache


class Table:
    def __init__(self, data: bytes = b"") -> None:
        self._data = data
        self._start = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0

    def to_bytes(self) -> bytes:
        return self._data

    @cached_property
    def rows(self) -> list[Row]:
        """Every row, in file order."""
        return list(chain.from_iterable(map(Page.lazy_rows, self._pages())))

    @cached_property
    def repeated_wids(self) -> set[str]:
        """Those that have several rows."""
        return {wid for wid, rows in Counter([row.wid for row in self.rows]).items() if rows > 1}

    def each_row(self) -> Iterator[Row]:
        """The same rows, holding only one page of them at a time."""
        return chain.from_iterable(map(Page.rows, self._pages()))

    def lines(self) -> Iterator[bytes]:
        """Every line, readable or not, without its line end."""
        return chain.from_iterable(map(Page.lines, self._pages()))

    def numbered(self) -> Iterator[tuple[int, bytes, Row | None]]:
        """Every line with its number, from 1, and its row if it is one."""
        number = count(1)
        for page in self._pages():
            lines, rows = page.lines(), page.rows()
            remaining = iter(rows)
            for line in lines:
                yield next(number), line, next(remaining) if len(rows) == len(lines) or is_row(line) else None

    def rows_mentioning(self, text: str) -> list[Row]:
        """The rows whose line holds `text`. Far quicker than reading them all."""
        needle = text.encode(errors="surrogatepass")
        return [row for page in self._pages(needle) for row in page.only(needle).rows()]

    def rows_of(self, wid: str) -> list[Row]:
        needle = wid.encode(errors="surrogatepass")
        lines = chain.from_iterable(self._data[start:end].split(b"\n") for start, end in self._spans(needle))
        return Page(b"\n".join([line for line in lines if _wid_of(line) == needle])).rows()

    def find(self, wid: str) -> Row | None:
        """The row of a wid; of several, the last."""
        rows = self.rows_of(wid)
        return rows[-1] if rows else None

    def occupied_wids(self, beginning: str = "") -> list[str]:
        """The first field of each line, since an unreadable line also holds its wid. `beginning` ignores case."""
        field = re.compile(rb"\n *+(?=%s)([^\t\n]*[^\t\n ])" % re.escape(beginning.encode()), re.IGNORECASE)
        found = b"\n".join(chain.from_iterable(field.findall(page.between_lfs()) for page in self._pages()))
        return found.decode(errors="replace").split("\n") if found else []

    def append(self, *rows: Row) -> "Table":
        ends_a_line = len(self._data) == self._start or self._data.endswith(b"\n")
        lines = "".join("\t".join(row.columns) + "\n" for row in rows).encode()
        return Table(self._data + (lines if ends_a_line else b"\n" + lines))

    def replace(self, *rows: Row) -> "Table":
        """Puts each row in the place of the one with its wid, in one pass. A vanished row stays gone."""
        data, kept_from = memoryview(self._data), 0
        new_rows = {row.wid.encode(): row for row in rows}
        pieces: list[bytes | memoryview] = []
        for start, end in self._spans(rows[0].wid.encode() if len(rows) == 1 else b""):
            lines = self._data[start:end].split(b"\n")
            for index, line in enumerate(lines):
                if row := new_rows.get(_wid_of(line)):
                    lines[index] = rewritten(line, row)
            if (page := b"\n".join(lines)) != self._data[start:end]:
                pieces += data[kept_from:start], page
                kept_from = end
        return Table(b"".join([*pieces, data[kept_from:]])) if pieces else self

    def _pages(self, needle: bytes = b"") -> Iterator[Page]:
        data = memoryview(self._data)
        return (Page(data[start:end]) for start, end in self._spans(needle))

    def _spans(self, needle: bytes) -> Iterator[tuple[int, int]]:
        """Where each page that holds `needle` starts and ends."""
        data, start = self._data, self._start
        while start < len(data):
            end = data.find(b"\n", start + _PAGE_BYTES) + 1 or len(data)
            # `rfind` keys on the needle's first byte. `find` keys on its last, mostly a digit, and is much slower.
            if data.rfind(needle, start, end) >= 0:
                yield start, end
            start = end


def _wid_of(line: bytes) -> bytes:
    return line.partition(b"\t")[0].strip(b" ")


def parse_table(data: bytes) -> Table:
    """Reads any bytes as a table. `to_bytes()` gives them back."""
    return Table(bytes(data))
