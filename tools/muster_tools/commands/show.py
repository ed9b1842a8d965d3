"""`muster show`"""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from muster.core.registry.lint import UNREADABLE, lint
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster_conformance.text import visible
from muster_tools.tables import format_finding, json_array, read_native_table

_HEADINGS = "WID", "STARTED", "STATUS", "STATE", "OWNER", "SESSION", "TITLE"
_WIDEST = 64


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print an array of {wid, started_at, status, tokens}.")
def command(file: Path, as_json: bool) -> None:
    """Print the rows of a table. Whatever `lint` would find goes to stderr."""
    table = read_native_table(file)
    if as_json:
        sys.stdout.buffer.writelines(json_array(map(Row.as_json, table.each_row())))
    else:
        sys.stdout.writelines(_columns(table))
    sys.stdout.flush()

    is_whole = True
    for problem in lint(table):
        sys.stderr.write(format_finding(file, problem))
        is_whole &= problem.requirement != UNREADABLE
    sys.exit(not is_whole)


def _columns(table: Table) -> Iterator[str]:
    from rich.cells import cell_len

    lines = [_HEADINGS, *map(_cells, table.each_row())]
    widths = [min(_WIDEST, max(map(cell_len, set(column)))) for column in list(zip(*lines, strict=True))[:-1]]
    for *cells, title in lines:
        padded = [
            cell.ljust(width if cell.isascii() else width + len(cell) - cell_len(cell))
            for cell, width in zip(cells, widths, strict=True)
        ]
        yield "  ".join([*padded, title]).rstrip() + "\n"


def _cells(row: Row) -> tuple[str, ...]:
    get = row.tokens.get
    title = f"{get('title', '')} ({reason})".lstrip() if (reason := get("fail") or get("stop")) else get("title", "")
    owner = get("proc") or get("pid", "-")
    return tuple(map(visible, (row.wid, row.started_at, row.status, get("state", "-"), owner, get("sess", "-"), title)))
