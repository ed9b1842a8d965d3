"""A registry table: its bytes, and views of them.

The bytes are the only state, and an edit splices them. So any bytes make a table, and nothing that a reader
did not understand can be lost (REG-43). No bytes at all are a table with no rows (REG-5).

They are kept in pages, so that an edit copies only the page that it changes, and a search passes over most of them.
"""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain, count

from muster.core.registry.lines import is_row, lines_in, rewritten, rows_in
from muster.core.registry.pages import Page, RowTest, cut_into_pages, index_keys
from muster.core.registry.row import Row

_FEW = 16  # up to here, searching a page for each wid is quicker than reading the wid of each line


class Table:
    def __init__(self, data: bytes = b"") -> None:
        self._bom = BOM_UTF8 if data.startswith(BOM_UTF8) else b""  # REG-4
        self._pages = list(cut_into_pages(data, len(self._bom)))

    def to_bytes(self) -> bytes:
        return b"".join(self.pieces())

    def pieces(self) -> list[bytes]:
        """Gives the bytes with no copying: any byte order mark, and then each page."""
        return [self._bom] + [page.data for page in self._pages]

    def read_again(self, same: int, rest: bytes) -> "Table":
        """Gives the table of a file that has our first `same` pieces, which are not all of them, and then `rest`."""
        pieces, kept = self.pieces(), self._pages[: max(0, same - 1)]
        for page in kept:
            page.is_lasting = True
        if [piece for piece in pieces[same:] if piece] == [rest]:
            return self
        return self._with_pages([*kept, *cut_into_pages(rest)]) if kept else Table(b"".join([*pieces[:same], rest]))

    @cached_property
    def rows(self) -> list[Row]:
        """Lists every row, in file order."""
        return list(self.each_row())

    @cached_property
    def repeated_wids(self) -> set[str]:
        """Gives the wids that have several rows. An unreadable line is no row (REG-37)."""
        return self.repeated_among(set(self.occupied_wids()))

    def repeated_among(self, wids: Collection[str]) -> set[str]:
        lines = Counter([wid for page in self._pages_near(wids) for wid in page.wids if wid in wids])
        suspects = self.rows_by_wid([wid for wid, number in lines.items() if number > 1])
        return {wid for wid, rows in suspects.items() if len(rows) > 1}

    def each_row(self) -> Iterator[Row]:
        """Yields every row, and holds only one page of them at a time."""
        return chain.from_iterable(rows_in(page.data) for page in self._pages)

    def lines(self) -> Iterator[bytes]:
        """Yields every line, readable or not, without its line end."""
        return chain.from_iterable(lines_in(page.data) for page in self._pages)

    def numbered(self) -> Iterator[tuple[int, bytes, Row | None]]:
        """Yields every line with its number, from 1, and its row if it is one."""
        number = count(1)
        for page in self._pages:
            lines, rows = lines_in(page.data), list(rows_in(page.data))
            remaining = iter(rows)
            for line in lines:
                yield next(number), line, next(remaining) if len(rows) == len(lines) or is_row(line) else None

    def lines_mentioning(self, text: str) -> Iterator[list[bytes]]:
        """Yields, for each page, the stored lines that hold the text. That is far quicker than reading every row."""
        needle = _encoded(text)
        return filter(None, (page.lines_mentioning(needle) for page in self._pages))

    def rows_mentioning(self, text: str) -> list[Row]:
        return [row for lines in self.lines_mentioning(text) for row in rows_in(b"\n".join(lines))]

    def rows_that(self, test: RowTest, mentioning: str = "") -> list[Row]:
        """Lists the rows that pass a test, which must go by the row alone, since each page remembers its answer.

        `mentioning` is a text that every such row holds.
        """
        needle = _encoded(mentioning)
        return [row for page in self._pages for row in page.rows_that(test, needle)]

    def rows_by_wid(self, wids: Collection[str]) -> dict[str, list[Row]]:
        """Gives the rows of each of these wids, in file order."""
        wanted, found = set(map(_encoded, wids)), {wid: list[Row]() for wid in wids}
        for page in self._pages_with(wids):
            for row in rows_in(b"\n".join([line for line in page.data.split(b"\n") if _wid_of(line) in wanted])):
                found.setdefault(row.wid, []).append(row)
        return found

    def rows_of(self, wid: str) -> list[Row]:
        return self.rows_by_wid([wid])[wid]

    def find(self, wid: str) -> Row | None:
        """Returns the row of a wid or, of several, the last (REG-13)."""
        rows = self.rows_of(wid)
        return rows[-1] if rows else None

    def occupied_wids(self) -> list[str]:
        """Lists the first column of each line, readable or not (REG-29)."""
        return [wid for page in self._pages for wid in page.wids]

    def occupied_near(self, wids: Collection[str]) -> list[str]:
        """Lists some of the occupied wids, among which is each that is one of these, or clashes with one (REG-30)."""
        heads = {wid.partition("-")[0] for wid in wids}  # wids that clash agree up to their first `-`
        beginning = heads.pop() if len(heads) == 1 else ""
        return [wid for page in self._pages_near(wids) for wid in page.occupied_wids(beginning)]

    def append(self, *rows: Row) -> "Table":
        """Adds each row as a whole line, after ending a last line that has no LF (REG-31)."""
        last = self._pages[-1].data if self._pages else b""
        ends_a_line = not last or last.endswith(b"\n")
        lines = "".join("\t".join(row.columns) + "\n" for row in rows).encode()
        ending = last + (lines if ends_a_line else b"\n" + lines)
        return self._with_pages([*self._pages[:-1], *cut_into_pages(ending)])

    def replace(self, *rows: Row) -> "Table":
        """Puts each row in the place of the one with its wid, and keeps every other byte (REG-43, REG-44)."""
        new_rows = {row.wid.encode(): row for row in rows}
        changed: dict[Page, Page] = {}
        for page in self._pages_with([row.wid for row in rows]):
            lines = page.data.split(b"\n")
            for index, line in enumerate(lines):
                if row := new_rows.get(_wid_of(line)):
                    lines[index] = rewritten(line, row)
            if (data := b"\n".join(lines)) != page.data:
                changed[page] = Page(data)
        return self._with_pages([changed.get(page, page) for page in self._pages]) if changed else self

    def _with_pages(self, pages: Iterable[Page]) -> "Table":
        table = Table(self._bom)
        table._pages = list(pages)
        return table

    def _pages_near(self, wids: Collection[str]) -> list[Page]:
        """Leaves out the pages whose index shows that they have none of these wids, and none that clashes."""
        if not wids:
            return []
        keys = index_keys(wids)
        return [page for page in self._pages if not (page.is_lasting and keys.isdisjoint(page.index))]

    def _pages_with(self, wids: Collection[str]) -> list[Page]:
        """Gives the pages that may have a line of one of these wids."""
        pages, needles = self._pages_near(wids), list(map(_encoded, wids))
        return pages if len(wids) > _FEW else [page for page in pages if any(map(page.mentions, needles))]


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _wid_of(line: bytes) -> bytes:
    return line.partition(b"\t")[0].strip(b" ")


def parse_table(data: bytes) -> Table:
    """Reads any bytes as a table. `to_bytes()` gives them back."""
    return Table(bytes(data))
