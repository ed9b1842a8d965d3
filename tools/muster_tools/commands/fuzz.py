"""`muster fuzz`"""

import random
import shlex
import sys
import time
from pathlib import Path

import click

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import Case, Fixture, write_fixture
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import FAILING, Result
from muster_conformance.reports.terminal import explain
from muster_conformance.text import visible
from muster_tools import options
from muster_tools.progress import progress_bar


@click.command()
@options.profile
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    default=30,
    show_default=True,
    metavar="N",
    help="How long to search.",
)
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
@click.option(
    "--count",
    type=click.IntRange(1, 1_000_000),
    default=200,
    show_default=True,
    metavar="N",
    help="How many tables to --write.",
)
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
    timeout: float,
    planted: str | None,
    adapter: tuple[str, ...],
) -> None:
    """Search for inputs on which a port breaks the spec, and shrink each to a fixture."""
    from muster_conformance.fuzz.corpus import read_corpus
    from muster_conformance.fuzz.search import Search

    lines, seed = read_corpus(corpus), random.randrange(10**9) if seed is None else seed
    if write:
        from muster_conformance.profiles.registry.fuzz.samples import write_samples

        click.echo(f"wrote {write_samples(write, count, seed, lines)} tables to {write}, with seed {seed}")
        return

    findings: list[Result] = []

    def keep(case: Case, result: Result) -> bool:
        file = out / f"{case.id.replace('/', '-')}.json"
        out.mkdir(parents=True, exist_ok=True)
        write_fixture(file, Fixture(format=1, about=f"Found by the fuzzer, with seed {seed}.", cases=[case]))
        findings.append(result)
        words = ["muster", "check", "--cases", str(file), *options.as_given(strict, planted, adapter)]
        result.repeat = visible(shlex.join(words))
        click.echo(explain(result) + "\n")
        return not (first and result.outcome in FAILING)

    with (
        options.adapter_command(adapter, planted) as start,
        Launcher(start, timeout) as launcher,
        Judge(launcher, strict) as judge,
        progress_bar(seconds) as advance,
    ):
        search, shown_at = Search(judge, only, lines, seed), time.monotonic()

        def show() -> None:
            nonlocal shown_at
            now = time.monotonic()
            advance(now - shown_at, f"{search.examples:,} examples, {len(findings)} found, {search.activity}")
            shown_at = now

        try:
            search.run(seconds, show, keep)
        finally:
            saved = f", saved in {out}" if findings else ""
            found = f"{len(findings)} finding{'s' * (len(findings) != 1)}{saved}"
            click.echo(f"{visible(judge.greeting.name)}: {search.examples:,} examples with seed {seed}; {found}")
    sys.exit(any(result.outcome in FAILING for result in findings))
