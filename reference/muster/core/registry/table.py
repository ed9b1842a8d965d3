"""A registry table: its bytes, and views of them.

The bytes are the only state, and an edit splices them. So any bytes make a table, and nothing that a reader
did not understand can be lost (REG-43). No bytes at all are a table with no rows (REG-5).
"""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, count

from muster.core.registry.lines import Page, between_lfs, is_row, lines_in, rewritten, rows_in
from muster.core.registry.row import Row

_PAGE_BYTES = 1 << 16  # a page, its text and its matches fit in the processor's cache


class Table:
    def __init__(self, data: bytes = b"") -> None:
        self._data = data
        self._start = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0  # REG-4

    def to_bytes(self) -> bytes:
        return self._data

    @cached_property
    def rows(self) -> list[Row]:
        """Lists every row, in file order."""
        return list(self.each_row())

    @cached_property
    def repeated_wids(self) -> set[str]:
        """Gives the wids that have several rows. An unreadable line is no row (REG-37)."""
        return {wid for wid, rows in Counter([row.wid for row in self.rows]).items() if rows > 1}

    def each_row(self) -> Iterator[Row]:
        """Yields every row, and holds only one page of them at a time."""
        return chain.from_iterable(map(rows_in, self._pages()))

    def lines(self) -> Iterator[bytes]:
        """Yields every line, readable or not, without its line end."""
        return chain.from_iterable(map(lines_in, self._pages()))

    def numbered(self) -> Iterator[tuple[int, bytes, Row | None]]:
        """Yields every line with its number, from 1, and its row if it is one."""
        number = count(1)
        for page in self._pages():
            lines, rows = lines_in(page), list(rows_in(page))
            remaining = iter(rows)
            for line in lines:
                yield next(number), line, next(remaining) if len(rows) == len(lines) or is_row(line) else None

    def lines_mentioning(self, text: str) -> Iterator[list[bytes]]:
        """Yields, for each page, the stored lines that hold the text. That is far quicker than reading every row."""
        needle = text.encode(errors="surrogatepass")
        for page in self._pages(needle):
            yield [line for line in bytes(page).split(b"\n") if line.rfind(needle) >= 0]

    def rows_mentioning(self, text: str) -> list[Row]:
        return [row for lines in self.lines_mentioning(text) for row in rows_in(b"\n".join(lines))]

    def rows_of(self, wid: str) -> list[Row]:
        wanted, lines = wid.encode(errors="surrogatepass"), chain.from_iterable(self.lines_mentioning(wid))
        return list(rows_in(b"\n".join([line for line in lines if _wid_of(line) == wanted])))

    def find(self, wid: str) -> Row | None:
        """Returns the row of a wid or, of several, the last (REG-13)."""
        rows = self.rows_of(wid)
        return rows[-1] if rows else None

    def occupied_wids(self, beginning: str = "") -> list[str]:
        """Lists the first column of each line, readable or not (REG-29), that begins so in either case."""
        field = re.compile(rb"\n *+(?=%s)([^\t\n]*[^\t\n ])" % re.escape(beginning.encode()), re.IGNORECASE)
        found = b"\n".join(chain.from_iterable(field.findall(between_lfs(page)) for page in self._pages()))
        return found.decode(errors="replace").split("\n") if found else []

    def append(self, *rows: Row) -> "Table":
        """Adds each row as a whole line, after ending a last line that has no LF (REG-31)."""
        ends_a_line = len(self._data) == self._start or self._data.endswith(b"\n")
        lines = "".join("\t".join(row.columns) + "\n" for row in rows).encode()
        return Table(self._data + (lines if ends_a_line else b"\n" + lines))

    def replace(self, *rows: Row) -> "Table":
        """Puts each row in the place of the one with its wid, and keeps every other byte (REG-43, REG-44)."""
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
        return (data[start:end] for start, end in self._spans(needle))

    def _spans(self, needle: bytes) -> Iterator[tuple[int, int]]:
        """Yields the start and end of each page that holds `needle`."""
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
