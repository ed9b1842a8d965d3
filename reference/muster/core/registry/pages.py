"""A page of a table: a run of whole lines, and what has been found out about them.

A page never changes. A table that is edited, or read again, shares each page whose bytes are still the same. So what is
remembered here holds for any table that has the page, and cannot hide a change.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from muster.core.registry.lines import between_lfs, rows_in
from muster.core.registry.row import Row

PAGE_BYTES = 1 << 16  # a page, its text and its matches fit in the processor's cache

RowTest = Callable[[Row], bool]


class Page:
    """`is_lasting` says that a second reading found the page unchanged. Only then is it worth indexing."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.is_lasting = False
        self._passed: dict[RowTest, list[Row]] = {}

    def mentions(self, needle: bytes) -> bool:
        # `rfind` keys on the needle's first byte. `find` keys on its last, mostly a digit, and is much slower.
        return self.data.rfind(needle) >= 0

    def lines_mentioning(self, needle: bytes) -> list[bytes]:
        return [line for line in self.data.split(b"\n") if line.rfind(needle) >= 0] if self.mentions(needle) else []

    def rows_that(self, test: RowTest, needle: bytes) -> list[Row]:
        if test not in self._passed:
            lines = b"\n".join(self.lines_mentioning(needle)) if needle else self.data
            self._passed[test] = list(filter(test, rows_in(lines)))
        return self._passed[test]

    def occupied_wids(self, beginning: str) -> list[str]:
        field = re.compile(rb"\n *+(?=%s)([^\t\n]*[^\t\n ])" % re.escape(beginning.encode()), re.IGNORECASE)
        found = field.findall(between_lfs(self.data))
        return b"\n".join(found).decode(errors="replace").split("\n") if found else []

    @cached_property
    def wids(self) -> list[str]:
        """Lists the first column of each line, readable or not."""
        return self.occupied_wids("")

    @cached_property
    def index(self) -> set[str]:
        """Has each of `wids` in lower case, and each of their stems with a `-` after it."""
        names = set(map(str.lower, self.wids))
        return names | {f"{stem}-" for stem in _stems(names)}


def index_keys(wids: Iterable[str]) -> set[str]:
    """Gives keys of which a page's index has one, if the page has one of these wids, or one that clashes (REG-30)."""
    names = set(map(str.lower, wids))
    return names | {f"{name}-" for name in names} | _stems(names)


def _stems(names: set[str]) -> set[str]:
    """Gives each beginning of a name that a `-` follows: for `a-b-c`, those are `a-b` and `a`."""
    stems: set[str] = set()
    while names := {name.rpartition("-")[0] for name in names if "-" in name}:
        stems |= names
    return stems


def cut_into_pages(data: bytes, start: int = 0) -> Iterator[Page]:
    while start < len(data):
        end = data.find(b"\n", start + PAGE_BYTES) + 1 or len(data)
        yield Page(data[start:end])
        start = end
