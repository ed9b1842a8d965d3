"""`muster fixtures`"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import msgspec

from muster.core import spec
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


class _TakesAnAdapter(click.Command):
    """Gives the words after `--` to the parameter `adapter`. click cannot tell them from the paths before."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.params["adapter"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ADAPTER...]"]


class _Replay(NamedTuple):
    file: Path
    stored: Fixture
    current: Fixture
    failures: list[str]


@click.group()
def command() -> None:
    """Keep golden fixtures, and export the cases. With no PATH, the suite's own goldens are meant."""


@command.command(cls=_TakesAnAdapter)
@_paths
@options.timeout
@options.planted
def check(paths: tuple[Path, ...], timeout: float, planted: str | None, adapter: list[str]) -> None:
    """Show where the reference, or a port that was recorded, no longer does what it did.

    To judge a port by the reference's goldens, use `muster check --cases PATH -- ADAPTER`.
    """
    replays = list(_replayed(paths, adapter, timeout, planted))
    lines = [line for each in replays for line in goldens.drift(each.file, each.stored, each.current)]
    failures = [failure for each in replays for failure in each.failures]
    for line in lines + failures:
        click.secho(visible(shorten(line)), fg=_COLOURS.get(line[:1]))
    if not failures:
        count = sum(case.golden for each in replays for case in each.stored.cases)
        unchanged = f"{count} golden cases are unchanged"
        click.echo("If this is intended, run `muster fixtures update`." if lines else unchanged)
    sys.exit(bool(lines or failures))


@command.command(cls=_TakesAnAdapter)
@_paths
@options.timeout
def update(paths: tuple[Path, ...], timeout: float, adapter: list[str]) -> None:
    """Record the golden cases again. What was written from the spec is never touched."""
    replays = list(_replayed(paths, adapter, timeout))
    if failures := [failure for each in replays for failure in each.failures]:
        raise SuiteError(f"nothing was updated, as this cannot be recorded: {visible(shorten(failures[0]))}")
    changed = [each for each in replays if each.current != each.stored]
    for each in changed:
        write_fixture(each.file, msgspec.structs.replace(each.current, spec=each.stored.spec and spec.version()))
    click.echo("\n".join(visible(f"updated {each.file}") for each in changed) or "nothing has changed")


@command.command(cls=_TakesAnAdapter)
@click.argument("table", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("fixture", type=options.OutputFile())
@options.timeout
def record(table: Path, fixture: Path, timeout: float, adapter: list[str]) -> None:
    """Make a new golden FIXTURE that reads and writes your own TABLE.

    It holds what the spec fixes or, with an adapter, what that port does today.
    """
    from muster_conformance.profiles.registry.goldens.recording import from_table

    if fixture.exists():
        raise SuiteError(f"{fixture} exists; remove it first, or choose another name")
    if adapter:
        with Launcher(adapter, timeout) as launcher, Judge(launcher) as judge:
            by_spec, notes = from_table(table, port=visible(judge.greeting.name) or "unnamed")
            recorded, port_notes = goldens.from_port(by_spec, judge)
        notes += port_notes
    else:
        recorded, notes = from_table(table)
    for note in notes:
        click.echo(visible(shorten(f"note: {note}")))
    if not recorded.cases:
        raise SuiteError("no case could be recorded")
    write_fixture(fixture, recorded)
    source = f", from the port {recorded.port}" if adapter else ""
    click.echo(visible(f"wrote {len(recorded.cases)} golden cases to {fixture}{source}"))


@command.command("export")
@options.profile
@click.argument("folder", type=options.OutputFolder())
def export_cases(only: tuple[str, ...], folder: Path) -> None:
    """Write the cases, their flat vectors and the spec into FOLDER, for a port to run without Python."""
    vectors = export(cases := load_cases(only=only), folder)
    click.echo(f"wrote {len(cases)} cases and {vectors} vectors to {folder}")


def _replayed(
    paths: Sequence[Path], adapter: Sequence[str], timeout: float, planted: str | None = None
) -> Iterator[_Replay]:
    stored = _goldens(paths, of_a_port=bool(adapter))
    load_cases(list(stored))  # names a malformed case before anything runs
    with (
        options.adapter_command(adapter, planted) as start,
        Launcher(start, timeout) as launcher,
        Judge(launcher) as judge,
    ):
        for file, fixture in stored.items():
            current, endings = goldens.rerecord(fixture, judge)
            yield _Replay(file, fixture, current, [f"{file}: {name}: {ending}" for name, ending in endings.items()])


def _goldens(paths: Sequence[Path], of_a_port: bool) -> dict[Path, Fixture]:
    """Reads a port's goldens, or the reference's. Neither is ever recorded again from the other."""
    stored = {}
    for file in fixture_files(paths or [FIXTURES]):
        fixture = read_fixture(file)
        if not any(case.golden for case in fixture.cases):
            continue
        if bool(fixture.port) == of_a_port:
            stored[file] = fixture
        else:
            source = f"the port {fixture.port}; add -- ADAPTER" if fixture.port else "the reference; name no adapter"
            click.echo(visible(f"note: {file} is left out, as it was recorded from {source}"))
    if not stored:
        source = "a port" if of_a_port else "the reference"
        raise SuiteError(f"there is no golden case of {source} here; `muster fixtures record` makes some")
    return stored
