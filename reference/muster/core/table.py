"""A registry table: its bytes, and views of them.

The bytes are the only state, and an edit splices them. So any bytes make a table, and nothing that a reader
did not understand can be lost.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, count

from muster.core.row import Page, Row, is_row, rewritten

_PAGE_BYTES = 1 << 17
_FIRST_FIELDS = re.compile(rb"\n *([^\t\n]*)")


class Table:
    def __init__(self, data: bytes = b"") -> None:
        self._data = data
        self._start = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0

    def to_bytes(self) -> bytes:
        return self._data

    @cached_property
    def rows(self) -> list[Row]:
        """Every row, in file order."""
        return list(self.each_row())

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
        lines = [self._data[start:end] for start, end in self._spans(text)]
        return Table(b"\r\n".join([b"", *lines, b""])).rows

    def rows_of(self, wid: str) -> list[Row]:
        return [row for row in self.rows_mentioning(wid) if row.wid == wid]

    def find(self, wid: str) -> Row | None:
        """The row of a wid; of several, the last."""
        rows = self.rows_of(wid)
        return rows[-1] if rows else None

    def occupied_wids(self) -> list[str]:
        """The first field of every line, since an unreadable line also holds its wid."""
        fields = _FIRST_FIELDS.findall(b"".join((b"\n", memoryview(self._data)[self._start :])))
        return [field.rstrip(" \r") for field in b"\n".join(fields).decode(errors="replace").split("\n")]

    def append(self, *rows: Row) -> "Table":
        ends_a_line = len(self._data) == self._start or self._data.endswith(b"\n")
        lines = "".join("\t".join(row.columns) + "\n" for row in rows).encode()
        return Table(self._data + (lines if ends_a_line else b"\n" + lines))

    def replace(self, *rows: Row) -> "Table":
        """Puts each row in the place of the one with its wid, in one pass. A vanished row stays gone."""
        data, kept_from = memoryview(self._data), 0
        new_rows = {row.wid.encode(): row for row in rows}
        pieces: list[bytes | memoryview] = []
        for start, end in self._spans(rows[0].wid if len(rows) == 1 else ""):
            line = self._data[start:end]
            row = new_rows.get(line.partition(b"\t")[0].strip(b" "))
            if row and Page(line + b"\r\n").rows() not in ([], [row]):
                pieces += data[kept_from:start], rewritten(line.decode(), row).encode()
                kept_from = end
        return Table(b"".join([*pieces, data[kept_from:]])) if pieces else self

    def _pages(self) -> Iterator[Page]:
        data, start = self._data, self._start
        while start < len(data):
            end = data.find(b"\n", start + _PAGE_BYTES) + 1 or len(data)
            yield Page(memoryview(data)[start:end])
            start = end

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where each line that holds `text` starts and ends."""
        data, needle, spans = self._data, text.encode(errors="surrogatepass"), []
        # `rfind` keys on the needle's first byte. `find` keys on its last, mostly a digit, and is several times slower.
        limit = len(data)
        while limit >= 0 and (hit := data.rfind(needle, self._start, limit)) >= 0:
            limit = data.rfind(b"\n", 0, hit)
            start, end = max(limit + 1, self._start), (data.find(b"\n", hit) + 1 or len(data) + 1) - 1
            spans.append((start, end - 1 if end > start and data[end - 1] == ord("\r") else end))
        return reversed(spans)


def parse_table(data: bytes) -> Table:
    """Reads any bytes as a table. `to_bytes()` gives them back."""
    return Table(bytes(data))
