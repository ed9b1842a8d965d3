"""`muster watch`"""

import math
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click
import msgspec

from muster.core import spec
from muster.core.invariants.breach import Breach
from muster.core.invariants.watching import PATIENCE_SECONDS, flaws_at_start
from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.stamps import format_stamp
from muster.runtime.clock import wall_clock
from muster.runtime.watching import LOOK_SECONDS, Watcher
from muster_conformance.errors import SuiteError
from muster_conformance.text import visible

_UNSEEN = [
    "a change that is made and undone between two looks, such as a new row that is lost at once",
    f"a row that a writer drops in place and puts back within {PATIENCE_SECONDS:g} s",
    "receipts, replies and processes, so INV-5 to INV-9 are not judged",
]
_FLAWS_SHOWN = 5


class Summary(msgspec.Struct, tag_field="type", tag="summary"):
    """`unjudged` says why the watch is incomplete, if it is."""

    spec: str
    table: str
    seconds: float
    rows: int
    writes: int
    breaches: int
    longest_gap_ms: int
    wrong_at_start: list[str]
    unjudged: list[str]
    cannot_see: list[str]


@click.command()
@click.argument("path", type=click.Path(path_type=Path, exists=True, readable=False))
@click.option(
    "--seconds", type=click.FloatRange(0), metavar="N", help="How long to watch. [default: until interrupted]"
)
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each breach, and then a summary.")
def command(path: Path, seconds: float | None, as_json: bool) -> None:
    """Judge a live table, or a run folder's, by the invariants. Nothing is written."""
    if seconds is not None and math.isnan(seconds):
        raise click.BadParameter("nan is no number of seconds", param_hint="--seconds")
    table = path / "registry.tsv" if path.is_dir() else path
    looks = _Looks(seconds)
    with closing(Watcher(table)) as watcher:
        if foreign := foreign_format(watcher.watch.judged.table):
            raise SuiteError(f"{table}: {foreign}")
        first, breaches, obstacles = watcher.watch.judged.data, 0, dict[str, None]()
        _tell(f"watching {table}, which has {_count(watcher.watch.judged.rows_by_wid.total(), 'row')}")
        for _ in looks.at(watcher):
            for breach in watcher.look():
                breaches += 1
                click.echo(_breach_as_json(breach) if as_json else _breach_as_text(breach))
            if watcher.obstacle and watcher.obstacle not in obstacles:
                obstacles[watcher.obstacle] = None
                _tell(f"{table} is not judged for now: {watcher.obstacle}")
    if watcher.watch.is_in_doubt and not watcher.obstacle:
        obstacles["a writer was still in the midst of rewriting it at the end"] = None
    if not watcher.has_seen_table:
        obstacles["it never existed"] = None

    summary = Summary(
        spec=spec.version(),
        table=visible(str(table)),
        seconds=round(time.monotonic() - looks.began, 1),
        rows=watcher.watch.judged.rows_by_wid.total(),
        writes=watcher.watch.writes,
        breaches=breaches,
        longest_gap_ms=math.ceil(looks.longest_gap * 1000),
        wrong_at_start=list(flaws_at_start(first)),
        unjudged=list(obstacles),
        cannot_see=_UNSEEN,
    )
    click.echo(msgspec.json.encode(summary) if as_json else "\n".join(map(visible, _summary_as_text(summary))))
    sys.exit(1 if breaches else 3 if obstacles else 0)


class _Looks:
    """Paces the looks. A signal ends the watch as its time does, and not in the midst of a look."""

    def __init__(self, seconds: float | None) -> None:
        self.began = time.monotonic()
        self.longest_gap = 0.0
        self._end = self.began + (math.inf if seconds is None else seconds)
        for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(ending) != signal.SIG_IGN:
                signal.signal(ending, self._end_now)

    def _end_now(self, *_: object) -> None:
        self._end = min(self._end, time.monotonic())

    def at(self, watcher: Watcher) -> Iterator[None]:
        """Yields for each look. The last comes after the end, and later still if a reading is in doubt."""
        while True:
            now = time.monotonic()
            is_over, is_overdue = now >= self._end, now >= self._end + 1.5 * PATIENCE_SECONDS
            yield
            if is_overdue or (is_over and not watcher.watch.is_in_doubt):
                return
            time.sleep(LOOK_SECONDS)
            self.longest_gap = max(self.longest_gap, time.monotonic() - now)


def _tell(message: str) -> None:
    click.echo(f"muster: {visible(message)}", err=True)


def _breach_as_text(breach: Breach) -> str:
    versions = ["  " + "\t".join(map(visible, line.split("\t"))) for line in breach.versions().split("\n")]
    return "\n".join([f"{format_stamp(wall_clock())} {breach.requirement}: {visible(breach.message)}", *versions])


def _breach_as_json(breach: Breach) -> bytes:
    rows = {name: row and row.as_json() for name, row in (("before", breach.before), ("after", breach.after))}
    return msgspec.json.encode({"type": "breach", "at": format_stamp(wall_clock())} | breach._asdict() | rows)


def _summary_as_text(summary: Summary) -> Iterator[str]:
    if flaws := summary.wrong_at_start:
        yield f"The table had {_count(len(flaws), 'flaw')} before the watch began, for which nobody is blamed:"
        yield from (f"  {flaw}" for flaw in flaws[:_FLAWS_SHOWN])
    yield f"Looks were up to {summary.longest_gap_ms} ms apart. A watch cannot see:"
    yield from (f"  {unseen}" for unseen in summary.cannot_see)
    yield from (f"The table was not judged throughout: {reason}." for reason in summary.unjudged)
    yield f"It was judged by version {summary.spec} of the spec."
    seen = f"{_count(summary.writes, 'write')} seen in {summary.seconds:g} s, {_count(summary.rows, 'row')} now"
    yield f"{summary.table}: {seen}; {summary.breaches:,} {'breach' if summary.breaches == 1 else 'breaches'}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
