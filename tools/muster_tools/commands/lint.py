"""`muster lint`"""

import sys
from pathlib import Path

import click

from muster.core.registry.lint import lint
from muster.runtime.files import read_table
from muster_conformance.text import visible
from muster_tools.tables import format_finding


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
def command(files: tuple[Path, ...]) -> None:
    """Find what in a table would be lost or misread."""
    status = 0
    for file in files:
        try:
            table = read_table(file)
        except OSError as error:
            click.echo(f"muster: {visible(str(file))}: {error.strerror}", err=True)
            status = 2
            continue
        for problem in lint(table):
            sys.stdout.write(format_finding(file, problem))
            status = max(status, 1)
    sys.exit(status)
