"""Where a table lives between changes."""

import os
from collections.abc import Callable
from pathlib import Path

from muster.core.diagnosis import foreign_format
from muster.core.refusal import Refusal
from muster.core.table import Table
from muster.runtime.files import read_table


class FileStore:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def read(self) -> Table:
        try:
            return read_table(self.path)
        except FileNotFoundError:
            return Table()

    def update(self, change: Callable[[Table], Table]) -> Table:
        """Applies `change` to the table as it is on disk, and returns the result."""
        before = self.read()
        if foreign := foreign_format(before):
            raise Refusal("not-a-table", f"{self.path}: {foreign}")
        after = change(before)
        if after is not before:
            temporary = self.path.with_name(f"{self.path.name}.tmp-{os.getpid()}")
            temporary.write_bytes(after.to_bytes())
            temporary.replace(self.path)
        return after
