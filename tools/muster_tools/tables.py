"""What the commands that report on a table share."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.lint import Finding
from muster.core.registry.table import Table
from muster.runtime.files import read_table
from muster_conformance.errors import SuiteError
from muster_conformance.text import visible


def read_native_table(file: Path) -> Table:
    """A file in another format would look like a table with no rows, so it is refused."""
    table = read_table(file)
    if foreign := foreign_format(table):
        raise SuiteError(f"{file}: {foreign}")
    return table


def format_finding(file: Path, finding: Finding) -> str:
    return visible(f"{file}:{finding.line}: {finding.requirement}: {finding.message}") + "\n"


def json_array(items: Iterable[object]) -> Iterator[bytes]:
    """An item to a line, with only one in memory at a time."""
    yield b"["
    for index, item in enumerate(items):
        yield (b",\n" if index else b"\n") + msgspec.json.encode(item)
    yield b"\n]\n"
