"""`muster row`"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from muster.core import edits
from muster.core.refusal import Code, Refusal
from muster.core.registry import tokens
from muster.core.registry.numbers import parse_pid
from muster.core.registry.ownership import Process
from muster.core.registry.row import Status
from muster.core.registry.table import Table
from muster.core.registry.wids import require_no_damaged_row
from muster.runtime.clock import wall_clock
from muster.runtime.processes import liveness, process_with
from muster.runtime.store import FileStore, LockSettings


def _owner(ctx: click.Context, param: click.Parameter, text: str | None) -> Process | None:
    if text is None:
        return None
    if (pid := parse_pid(text.strip())) is None:
        raise click.BadParameter(f"{text!r} is not a pid. A shell script's own is $$.")
    return process_with(pid)


def _settings(ctx: click.Context, param: click.Parameter, seconds: float) -> LockSettings:
    return LockSettings(timeout_ms=round(_seconds(ctx, param, seconds) * 1000))


def _seconds(ctx: click.Context, param: click.Parameter, seconds: float) -> float:
    if math.isnan(seconds):
        raise click.BadParameter("it is not a number.")
    return seconds


def _values(ctx: click.Context, param: click.Parameter, words: tuple[str, ...]) -> dict[str, str]:
    values: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise click.BadParameter(
                f"{word!r} has no '='. Put quotes around a value with spaces: 'title=Fix the page'."
            )
        if values.setdefault(tokens.canonical(key), value) != value:
            raise click.BadParameter(f"{key!r} is given twice, with different values.")
    return values


def _writes(function: Callable[..., None]) -> Callable[..., None]:
    """The arguments and options that every subcommand has."""
    decorators: list[Any] = [
        click.argument("file", type=click.Path(path_type=Path, readable=False)),
        click.option(
            "--pid",
            "owner",
            envvar="MUSTER_PID",
            show_envvar=True,
            metavar="PID",
            callback=_owner,
            help="The process that owns the row. Without it, the row has no owner.",
        ),
        click.option(
            "--lock-timeout",
            "settings",
            type=click.FloatRange(0, 86_400),
            default=LockSettings().timeout_ms / 1000,
            show_default=True,
            metavar="SECONDS",
            callback=_settings,
            help="How long to wait for other writers.",
        ),
    ]
    for decorator in reversed(decorators):
        function = decorator(function)
    return function


@click.group()
def command() -> None:
    """Change the rows of a table, safely, from a script."""


@command.command("add")
@_writes
@click.argument("wid")
@click.argument("values", metavar="[KEY=VALUE]...", nargs=-1, callback=_values)
def add(file: Path, wid: str, values: dict[str, str], owner: Process | None, settings: LockSettings) -> None:
    """Add a RUNNING row, under a wid that has never been used."""

    def change(table: Table) -> Table:
        added = edits.add_row(table, wid, values, owner, wall_clock())
        require_no_damaged_row(table, wid)
        return added

    FileStore(file, settings).update(change)


@command.command("set")
@_writes
@click.argument("wid")
@click.argument("values", metavar="KEY=VALUE...", nargs=-1, required=True, callback=_values)
def set_(file: Path, wid: str, values: dict[str, str], owner: Process | None, settings: LockSettings) -> None:
    """Set tokens of a row. An empty value removes its key."""
    _existing(file, settings).update(lambda table: edits.set_tokens(table, wid, values, owner))
    if values.get("status", "").upper() in Status.__members__:
        click.echo("muster: status= is only a token; `muster row finish` changes the row's status", err=True)


@command.command("finish")
@_writes
@click.argument("wid")
@click.option("--fail", "reason", metavar="REASON", help="Make it FAILED, for this reason.")
def finish(file: Path, wid: str, reason: str | None, owner: Process | None, settings: LockSettings) -> None:
    """Make a row DONE or FAILED, for good."""
    event = "finish" if reason is None else "fail"
    _existing(file, settings).update(lambda table: edits.move_row(table, wid, event, owner, wall_clock(), reason or ""))


@command.command("edit")
@_writes
@click.argument("filter_", metavar="-- FILTER...", nargs=-1, required=True)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86_400, min_open=True),
    default=5,
    show_default=True,
    metavar="SECONDS",
    callback=_seconds,
    help="How long the filter may take. Other writers wait meanwhile.",
)
def edit(file: Path, filter_: tuple[str, ...], timeout: float, owner: Process | None, settings: LockSettings) -> None:
    """Pass the table through a filter, such as awk, under the lock. No row may be dropped, and no verdict changed."""
    # Scripts call the other subcommands often, and those start sooner without these.
    from muster.core.registry import rewrites
    from muster_tools.filters import run_filter

    def may_take(process: Process) -> bool:
        return (owner is not None and process.pid == owner.pid) or liveness(process) == "dead"

    def change(table: Table) -> Table:
        return rewrites.rewritten(table, run_filter(filter_, rewrites.plain_text(table), timeout), may_take)

    FileStore(file, settings).update(change)


def _existing(file: Path, settings: LockSettings) -> FileStore:
    if file.parent.is_dir() and not file.exists():
        raise Refusal(Code.NOT_FOUND, f"there is no file {str(file)!r}")
    return FileStore(file, settings)
