"""Options that several commands share."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from muster_conformance import profiles
from muster_conformance.adapters.launcher import DEFAULT_TIMEOUT, REFERENCE_ADAPTER

profile = click.option(
    "--profile", "only", multiple=True, type=click.Choice(profiles.NAMES), help="Only this profile. Repeatable."
)
timeout = click.option(
    "--timeout",
    type=click.FloatRange(0.05, 86_400),
    default=DEFAULT_TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for one reply.",
)
planted = click.option(
    "--planted", metavar="ID", help="Judge the reference with this planted fault, or its conforming `variant`."
)
adapter = click.argument("adapter", nargs=-1, metavar="[-- ADAPTER...]")


def jobs(default: int, about: str = "Run N adapters at once.") -> Callable[[Any], Any]:
    kind = click.IntRange(1, 256)
    return click.option("-j", "--jobs", type=kind, default=default, show_default=True, metavar="N", help=about)


class OutputFile(click.Path):
    """A file to be written later. A path that cannot work is refused before the long part begins."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, readable=False, writable=True, path_type=Path)

    def convert(self, value: str | os.PathLike[str], param: click.Parameter | None, ctx: click.Context | None) -> Path:
        super().convert(value, param, ctx)
        path = Path(value)
        folder = self._must_exist(path.absolute())
        if not path.exists() and not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            self.fail(f"cannot write {path}, as {folder} is not a writable folder. Create it, or choose another.")
        return path

    def _must_exist(self, path: Path) -> Path:
        return path.parent


class OutputFolder(OutputFile):
    """A folder that is made, with its parents, when there is something to put in it."""

    def __init__(self) -> None:
        super().__init__()
        self.file_okay, self.dir_okay, self.name = False, True, "dir"

    def _must_exist(self, path: Path) -> Path:
        return next(parent for parent in (path, *path.parents) if parent.exists())


def as_given(strict: bool, planted: str | None, adapter: Sequence[str]) -> list[str]:
    """The words with which a second command judges the same implementation in the same way."""
    words = ["--strict"] if strict else []
    if planted:
        return [*words, "--planted", planted]
    return [*words, "--", *adapter] if adapter else words


@contextmanager
def adapter_command(adapter: Sequence[str], planted: str | None = None) -> Iterator[list[str]]:
    """The user's adapter, or else the reference's."""
    if planted is None:
        yield list(adapter or REFERENCE_ADAPTER)
    elif adapter:
        raise click.UsageError("--planted changes the reference, so it takes no adapter.")
    else:
        from muster_conformance.power import planting

        with planting.planted(planting.edits_named(planted), REFERENCE_ADAPTER) as command:
            yield command
