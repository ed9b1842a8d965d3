"""`muster fixtures`"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import FIXTURES, Fixture, fixture_files, load_cases, read_fixture, write_fixture
from muster_conformance.catalogue.export import export
from muster_conformance.errors import SuiteError
from muster_conformance.judging import goldens
from muster_conformance.judging.judge import Judge
from muster_conformance.text import shorten, visible
from muster_tools import options

_COLOURS = {"-": "red", "+": "green", "@": "cyan"}

_paths = click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(exists=True, path_type=Path))


@click.group()
def command() -> None:
    """Keep golden fixtures, and export the cases. With no PATH, the suite's own goldens are meant."""


@command.command()
@_paths
@options.planted
def check(paths: tuple[Path, ...], planted: str | None) -> None:
    """Show where the reference no longer does what was recorded.

    To replay goldens against a port, use `muster check --cases PATH -- ADAPTER`.
    """
    recorded = list(_rerecorded(paths, planted))
    lines = [line for each in recorded for line in goldens.drift(*each)]
    for line in lines:
        click.secho(visible(shorten(line)), fg=_COLOURS.get(line[:1]))
    count = sum(case.golden for _, stored, _ in recorded for case in stored.cases)
    click.echo("If this is intended, run `muster fixtures update`." if lines else f"{count} golden cases are unchanged")
    sys.exit(bool(lines))


@command.command()
@_paths
def update(paths: tuple[Path, ...]) -> None:
    """Record the golden cases again. A case written from the spec is never touched."""
    changed = [(file, current) for file, stored, current in _rerecorded(paths) if current != stored]
    for file, current in changed:
        write_fixture(file, current)
    click.echo("\n".join(f"updated {file}" for file, _ in changed) or "nothing has changed")


@command.command()
@click.argument("table", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("fixture", type=options.OutputFile())
def record(table: Path, fixture: Path) -> None:
    """Make a new golden FIXTURE from your own TABLE."""
    if fixture.exists():
        raise SuiteError(f"{fixture} exists; remove it first, or choose another name")
    write_fixture(fixture, recorded := goldens.from_table(table))
    click.echo(f"wrote {len(recorded.cases)} golden cases to {fixture}")


@command.command("export")
@options.profile
@click.argument("folder", type=options.OutputFolder())
def export_cases(only: tuple[str, ...], folder: Path) -> None:
    """Write the cases, their flat vectors and the spec into FOLDER, for a port to run without Python."""
    vectors = export(cases := load_cases(only=only), folder)
    click.echo(f"wrote {len(cases)} cases and {vectors} vectors to {folder}")


def _rerecorded(paths: Sequence[Path], planted: str | None = None) -> Iterator[tuple[Path, Fixture, Fixture]]:
    stored = {file: read_fixture(file) for file in fixture_files(paths or [FIXTURES.resolve()])}
    stored = {file: fixture for file, fixture in stored.items() if any(case.golden for case in fixture.cases)}
    if not stored:
        raise SuiteError("there is no golden case here; `muster fixtures record` makes some")
    load_cases(list(stored))  # names a malformed case before anything runs
    with options.adapter_command((), planted) as start, Launcher(start) as launcher, Judge(launcher) as judge:
        for file, fixture in stored.items():
            yield file, fixture, goldens.rerecord(fixture, judge)
