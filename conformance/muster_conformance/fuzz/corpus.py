"""The user's own tables, as material for the fuzzer."""

from collections.abc import Sequence
from pathlib import Path

from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster_conformance.errors import SuiteError
from muster_conformance.profiles.registry.variety import most_varied

MAX_BYTES = 16 << 20
_MOST_VARIED = 500


def read_sample(file: Path) -> Table:
    """A table from which cases are made, so it has to be readable and of modest size."""
    with file.open("rb") as stream:
        table = Table(stream.read(MAX_BYTES + 1))
    if len(table.to_bytes()) > MAX_BYTES:
        raise SuiteError(f"{file}: a sample may hold {MAX_BYTES >> 20} MiB at most; take its first lines")
    if problem := foreign_format(table) or (None if table.rows else "it has no row; `muster lint` says why"):
        raise SuiteError(f"{file}: {problem}")
    return table


def read_corpus(paths: Sequence[Path]) -> list[bytes]:
    """Reads the distinct lines of these tables, and of the `*.tsv` files in these folders, the most varied first."""
    lines: dict[bytes, Row | None] = {}
    for path in paths:
        files = sorted(path.rglob("*.[tT][sS][vV]")) if path.is_dir() else [path]
        if not files:
            raise SuiteError(f"{path}: the folder has no *.tsv file")
        for file in files:
            lines |= {line: row for _, line, row in read_sample(file).numbered()}
    rows = [(line, row) for line, row in lines.items() if row]
    first = [rows[index][0] for index in most_varied([row for _, row in rows], _MOST_VARIED)]
    return list(dict.fromkeys([*first, *lines]))
