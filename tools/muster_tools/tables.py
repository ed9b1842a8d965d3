"""What the commands that report on a table share."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.lint import Problem
from muster.core.registry.table import Table
from muster.runtime.files import read_table
from muster_conformance.errors import SuiteError
from muster_conformance.text import visible


def read_native_table(file: Path) -> Table:
    """Reads a table, and refuses a file in another format, which would look like a table with no rows."""
    table = read_table(file)
    if foreign := foreign_format(table):
        raise SuiteError(f"{file}: {foreign}")
    return table


def format_finding(file: Path, problem: Problem) -> str:
    return visible(f"{file}:{problem.line}: {problem.requirement}: {problem.message}") + "\n"


def json_array(items: Iterable[object]) -> Iterator[bytes]:
    """Yields a JSON array with an item to a line, and only one item in memory at a time."""
    yield b"["
    for index, item in enumerate(items):
        yield (b",\n" if index else b"\n") + msgspec.json.encode(item)
    yield b"\n]\n"
