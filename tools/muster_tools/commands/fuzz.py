"""`muster fuzz`"""

import random
import shlex
import sys
import time
from functools import partial
from pathlib import Path

import click

from muster.core import spec
from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import Fixture, write_fixture
from muster_conformance.errors import SuiteError
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import FAILING
from muster_conformance.reports.terminal import explain
from muster_conformance.text import visible
from muster_tools import options
from muster_tools.progress import progress_bar

_number = partial(click.option, show_default=True, metavar="N")


@click.command()
@options.profile
@_number("--seconds", type=click.FloatRange(0, min_open=True), default=30, help="How long to search.")
@click.option("--seed", type=int, metavar="N", help="The same seed gives the same inputs. [default: random]")
@click.option(
    "--corpus",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="Also mutate the lines of this table, or of the *.tsv files in this folder. Repeatable.",
)
@click.option("--strict", is_flag=True, help="Fail on a SHOULD, too.")
@click.option("-x", "--first", is_flag=True, help="Stop at the first failure.")
@click.option(
    "--out", type=options.OutputFolder(), default="muster-findings", show_default=True, help="Where findings are saved."
)
@click.option(
    "--write",
    type=options.OutputFolder(),
    help="Judge nothing; write generated tables and their expected results here.",
)
@_number("--count", type=click.IntRange(1, 1_000_000), default=200, help="How many tables to --write.")
@options.jobs(default=2)
@options.timeout
@options.planted
@options.adapter
def command(
    only: tuple[str, ...],
    seconds: float,
    seed: int | None,
    corpus: tuple[Path, ...],
    strict: bool,
    first: bool,
    out: Path,
    write: Path | None,
    count: int,
    jobs: int,
    timeout: float,
    planted: str | None,
    adapter: tuple[str, ...],
) -> None:
    """Search for inputs on which a port breaks the spec, and shrink each to a fixture."""
    from muster_conformance.fuzz.corpus import read_corpus
    from muster_conformance.fuzz.run import Fuzzer, Report

    lines, seed = read_corpus(corpus), random.randrange(10**9) if seed is None else seed
    if write:
        from muster_conformance.profiles.registry.fuzz.samples import write_samples

        write_samples(write, count, seed, lines)
        click.echo(f"wrote {count} tables to {write}, with seed {seed}")
        return

    reports: list[Report] = []

    def keep(report: Report) -> bool:
        case, result, is_ours = report
        reports.append(report)
        # `check --cases` reads a folder's *.json, and must not blame a port for a fault of ours.
        file = out / (case.id.replace("/", "-") + (".ours" if is_ours else ".json"))
        out.mkdir(parents=True, exist_ok=True)
        write_fixture(file, Fixture(format=1, about=f"Found by the fuzzer, with seed {seed}.", cases=[case]))
        judged = ["--strict"] if is_ours else options.as_given(strict, planted, adapter)
        result.repeat = visible(shlex.join(["muster", "check", "--cases", str(file), *judged]))
        if is_ours:
            click.echo(f"The reference fails this example too, so the fault is ours. Please report it, with {file}.")
        click.echo(explain(result) + "\n")
        return not (first and result.outcome in FAILING)

    with (
        options.adapter_command(adapter, planted) as start,
        Launcher(start, timeout) as launcher,
        Judge(launcher, strict) as judge,
        progress_bar(seconds) as advance,
    ):
        fuzzer, shown_at = Fuzzer(judge, only, lines, strict), time.monotonic()

        def show(activity: str) -> None:
            nonlocal shown_at
            now = time.monotonic()
            advance(now - shown_at, f"{fuzzer.examples.total():,} examples, {len(reports)} found, {activity}")
            shown_at = now

        try:
            fuzzer.run(seconds, seed, jobs, show, keep)
        finally:
            findings = [report.result for report in reports if not report.is_ours]
            found = "1 finding" if len(findings) == 1 else f"{len(findings)} findings"
            tried = f"{fuzzer.examples.total():,} examples with seed {seed}"
            click.echo(f"The examples were judged by version {spec.version()} of the spec.")
            click.echo(f"{visible(judge.greeting.name)}: {tried}; {found}" + (f", saved in {out}" if findings else ""))

    if any(result.outcome in FAILING for result in findings):
        sys.exit(1)
    if len(findings) < len(reports):
        raise SuiteError("the reference failed an example too: that fault is ours, and says nothing of the port")
    if unjudged := [profile for profile, examples in fuzzer.examples.items() if not examples]:
        advice = "give it more --seconds, or see what `muster check` skips"
        click.echo(f"muster: no example of {' or '.join(unjudged)} was judged; {advice}", err=True)
        sys.exit(3 if fuzzer.examples.total() else 2)
