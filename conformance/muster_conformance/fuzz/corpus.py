"""The user's own tables, as material for the fuzzer."""

from collections.abc import Sequence
from pathlib import Path

from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.table import Table
from muster_conformance.errors import SuiteError

MAX_BYTES = 16 << 20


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
    """The distinct lines of these tables, and of the `*.tsv` files in these folders."""
    lines: dict[bytes, None] = {}
    for path in paths:
        files = sorted(path.rglob("*.tsv")) if path.is_dir() else [path]
        if not files:
            raise SuiteError(f"{path}: the folder has no *.tsv file")
        for file in files:
            lines |= dict.fromkeys(read_sample(file).lines())
    return list(lines)
