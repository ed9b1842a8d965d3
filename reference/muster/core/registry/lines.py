"""Reads rows from lines, and writes a changed row back into its line.

One search finds all the rows of a page, a run of whole lines. That is far quicker than a loop.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from muster.core.registry.row import ROW, ParsedRow, Row, Status

# The grammar's rule `row` has four columns (REG-7), and allows for a missing last tab (REG-8), padding (REG-9) and
# later tabs (REG-10). A line that does not match it costs only itself (REG-6).
_ROW_BETWEEN_LFS = re.compile(rf"\n{ROW.pattern}(?=\n)")


def rows_in(page: bytes) -> Iterator[Row]:
    found = _ROW_BETWEEN_LFS.findall(_decoded(between_lfs(page)))
    if not found:
        return iter(())
    wids, stamps, statuses, extras = zip(*found, strict=True)
    return map(ParsedRow, wids, stamps, map(_status_spelt, statuses), extras)


def lines_in(page: bytes) -> list[bytes]:
    """Cuts a page into its lines, without their ends. Only LF ends a line (REG-1)."""
    return between_lfs(page).split(b"\n")[1:-1]


def between_lfs(page: bytes) -> bytes:
    """Gives each line an LF on either side, and drops one CR from its end (REG-3)."""
    data = b"".join((b"\n", page, b"" if page[-1:] == b"\n" else b"\n"))
    return data.replace(b"\r\n", b"\n") if b"\r" in data else data


def _decoded(data: bytes) -> str:
    """Reads the lines as UTF-8 (REG-2), and leaves out those that are not (REG-6)."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return b"\n".join(line for line in data.split(b"\n") if is_utf8(line)).decode()


@lru_cache(256)
def _status_spelt(spelling: str) -> Status:
    """Gives the status for a column that the grammar has accepted: in any case, and FAILED with any ending (REG-12)."""
    return next(status for status in Status if spelling.upper().startswith(status))


def is_utf8(line: bytes) -> bool:
    return line.decode(errors="replace").encode() == line


def is_row(line: bytes) -> bool:
    return is_utf8(line) and bool(ROW.fullmatch(line.decode()))


def rewritten(line: bytes, row: Row) -> bytes:
    """Puts the columns of `row` into a line that is a row. Its padding, spelling and CR stay if they can (REG-44)."""
    if list(rows_in(line)) in ([], [row]):
        return line
    text = line.decode().removesuffix("\r")
    old = ROW.fullmatch(text)
    assert old
    status = old["STATUS"] if _status_spelt(old["STATUS"]) == row.status else row.status
    head_end = len(text) if old["EXTRA"] is None else old.start("EXTRA") - 1
    return (
        text[: old.start("STARTED_AT")]
        + row.started_at
        + text[old.end("STARTED_AT") : old.start("STATUS")]
        + status
        + text[old.end("STATUS") : head_end]
        + f"\t{row.extra}"
        + ("\r" if line.endswith(b"\r") else "")
    ).encode()
