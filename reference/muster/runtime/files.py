"""Reads a table from disk."""

import errno
import os
from pathlib import Path

from muster.core.table import Table

MAX_TABLE_BYTES = 512 << 20


def read_table(path: Path) -> Table:
    """Reads a file or a pipe. One past the size limit is refused before it fills memory."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size <= MAX_TABLE_BYTES:
            data = file.read(-1 if size else MAX_TABLE_BYTES + 1)  # a pipe has no size
            if len(data) <= MAX_TABLE_BYTES:
                return Table(data)
    raise OSError(errno.EFBIG, f"a table may hold {MAX_TABLE_BYTES >> 20} MiB at most", str(path))
