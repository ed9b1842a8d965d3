"""`muster tmp-clean`"""

import os
import shutil
import stat
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click

from muster.core.legacy import TEMP_FOLDER_PREFIXES
from muster_conformance.text import visible


class Cleaner(NamedTuple):
    """A folder may go if nothing in it has changed since `cutoff`. `kept` has real paths."""

    cutoff: float
    kept: tuple[Path, ...] = ()

    def why_keep(self, path: Path, has_moved: bool = False) -> str | None:
        """Says why the folder must stay, if it must. The time of a moved one is ignored, as a rename can touch it."""
        if any(path.is_relative_to(kept) or kept.is_relative_to(path) for kept in self.kept):
            return "it is named by --keep"
        try:
            device = path.parent.lstat().st_dev
            for name, status in _tree(path):
                if status.st_dev != device:
                    return "it reaches into another file system"
                if status.st_uid != os.geteuid():
                    return "some of it is another user's"
                if name == "registry.tsv":
                    return "it holds a table of workers"
                if not (status.st_mtime <= self.cutoff or (has_moved and not name)):
                    return "it has changed too recently"
        except OSError as error:
            return f"it cannot be examined: {error.strerror}"
        return None

    def remove(self, path: Path, seen: os.stat_result) -> str | None:
        """Removes the folder if it is still the one that was `seen`, and may still go. Else says why not."""
        if reason := self._why_stop(path, seen):
            return reason
        # In a folder that only we can enter, nobody can swap it between the last check and its removal.
        private = Path(tempfile.mkdtemp(prefix=".muster-clean-", dir=path.parent))
        moved = private / path.name
        try:
            path.rename(moved)
            if reason := self._why_stop(moved, seen, has_moved=True):
                return reason
            shutil.rmtree(moved)
        finally:
            if os.path.lexists(moved):
                if os.path.lexists(path):
                    raise FileExistsError(0, f"its name is in use again, so it is left in {private}")
                moved.rename(path)
            private.rmdir()
        return None

    def _why_stop(self, path: Path, seen: os.stat_result, has_moved: bool = False) -> str | None:
        now = path.lstat()
        is_same = stat.S_ISDIR(now.st_mode) and os.path.samestat(now, seen)
        return self.why_keep(path, has_moved) if is_same else "it was replaced after it was examined"


def _tree(top: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Yields the folder, with no name, and then all that is in it. No link is followed."""
    yield "", top.lstat()
    folders = [str(top)]
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                yield entry.name, (status := entry.stat(follow_symlinks=False))
                if stat.S_ISDIR(status.st_mode):
                    folders.append(entry.path)


@click.command()
@click.argument(
    "folder",
    metavar="[DIR]",
    envvar="TMPDIR",
    default="/tmp",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@click.option("--apply", "is_real", is_flag=True, help="Remove the folders. Without it, they are only listed.")
@click.option("--all", "show_all", is_flag=True, help="Also list what is kept, and why. No more is removed.")
@click.option("--min-age-hours", type=click.FloatRange(0), default=24, show_default=True, metavar="HOURS")
@click.option(
    "--keep", multiple=True, type=click.Path(exists=True, path_type=Path), help="Spare this path. Repeatable."
)
def command(folder: Path, is_real: bool, show_all: bool, min_age_hours: float, keep: tuple[Path, ...]) -> None:
    """Remove old folders that test runs have left in DIR, by default $TMPDIR or /tmp.

    A folder goes only if its name is on a fixed list, all of it is yours, and nothing in it has changed lately.
    """
    cleaner = Cleaner(time.time() - min_age_hours * 3600, tuple(path.resolve() for path in keep))
    counts = Counter[str]()
    for path in sorted(folder.resolve().iterdir()):
        with suppress(FileNotFoundError):  # someone else has just removed it
            outcome, reason = _clean(cleaner, path, is_real)
            counts[outcome] += 1
            if outcome not in ("kept", "ignored") or (show_all and outcome == "kept"):
                click.echo(visible(f"{outcome}: {path}" + (f" ({reason})" if reason else "")))
    summary = ", ".join(f"{outcome} {count}" for outcome, count in sorted(counts.items())) or "the folder is empty"
    click.echo(summary if is_real else f"{summary}. Nothing was removed; --apply does that.")
    sys.exit(1 if counts["failed"] else 0)


def _clean(cleaner: Cleaner, path: Path, is_real: bool) -> tuple[str, str | None]:
    """Returns what became of one entry, and the reason if it is still there."""
    if not path.name.startswith(TEMP_FOLDER_PREFIXES):
        return "ignored", None
    seen = path.lstat()
    if stat.S_ISREG(seen.st_mode):
        return "left", "it is a file, and only folders are removed"
    if not stat.S_ISDIR(seen.st_mode):
        return "kept", "it is a link, or not a folder"
    if reason := cleaner.why_keep(path):
        return "kept", reason
    if not is_real:
        return "would remove", None
    try:
        reason = cleaner.remove(path, seen)
    except (OSError, RecursionError) as error:
        return "failed", getattr(error, "strerror", None) or str(error)
    return ("left", reason) if reason else ("removed", None)
