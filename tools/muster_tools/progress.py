"""A progress bar on stderr, for terminals only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(total: float) -> Iterator[Callable[[float, str], None]]:
    """Gives a function that advances the bar by some amount, and relabels it."""
    if not sys.stderr.isatty():
        yield lambda amount, label: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("", total=total)
        yield lambda amount, label: bar.update(task, advance=amount, description=label)
