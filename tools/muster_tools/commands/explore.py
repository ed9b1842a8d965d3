"""`muster explore`"""

import math
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.adapters.protocol import Greeting
from muster_conformance.errors import SuiteError
from muster_conformance.explore.exploration import USUAL_SECONDS, Exploration
from muster_conformance.explore.schedules import Role
from muster_conformance.explore.writers import REFERENCE, Port, command_port
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.verdicts import ALL_IS_WELL, AT_FAULT, INCOMPLETE
from muster_conformance.reports import explorations, sweeps
from muster_conformance.sweeps.exploration import Coverage, Job, explore
from muster_conformance.sweeps.sweep import subject_of
from muster_conformance.text import visible
from muster_tools import options
from muster_tools.progress import progress_bar

_USUAL_JOBS = 4


def _shard(ctx: click.Context, param: click.Parameter, text: str) -> tuple[int, int]:
    found = re.fullmatch("([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("write I/N, with I from 1 to N, such as 2/4.")
    return int(found[1]), int(found[2])


def _command_line(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    for place in ("{table}", "{wid}") if text is not None else ():
        if place not in (text or ""):
            raise click.BadParameter(f"it has no {place}. Write it as './reg.sh {{table}} {{wid}}', in quotes.")
    return text


def _adapters(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[list[str]]:
    try:
        commands = [shlex.split(text) for text in texts]
    except ValueError as error:
        raise click.BadParameter(f"{str(error).lower()}.") from None
    if not all(commands):
        raise click.BadParameter("it is empty. Write it as 'node adapter.mjs', in quotes.")
    return commands


@click.command()
@options.profile
@click.option(
    "--add",
    metavar="COMMAND",
    callback=_command_line,
    help="Judge a shell command that adds the row {wid} to {table}. Exit status 0 acknowledges the row.",
)
@click.option(
    "--with", "others", multiple=True, metavar="ADAPTER", callback=_adapters, help="Also beside this port. Repeatable."
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, 1e9, min_open=True),
    metavar="N",
    help="Go ever deeper, for so long in all. [default: a search's two rounds, and a sweep's unlike points]",
)
@click.option("--strict", is_flag=True, help="Fail on a SHOULD, too.")
@click.option(
    "--out", type=options.OutputFolder(), default="muster-findings", show_default=True, help="Where findings are saved."
)
@click.option(
    "--replay",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Search nothing; play this saved finding again.",
)
@click.option("--json", "json_file", type=options.OutputFile(), help="Write the report as JSON.")
@click.option("--html", "html_file", type=options.OutputFile(), help="Write the report as one web page.")
@click.option("--shard", default="1/1", metavar="I/N", callback=_shard, help="Search the I-th of N parts.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 256),
    default=min(os.cpu_count() or 1, _USUAL_JOBS),
    metavar="N",
    help=f"Run N searches at once. [default: one for each core, up to {_USUAL_JOBS}]",
)
@options.timeout
@options.planted
@options.adapter
def command(
    only: tuple[str, ...],
    add: str | None,
    others: list[list[str]],
    seconds: float | None,
    strict: bool,
    out: Path,
    replay: Path | None,
    json_file: Path | None,
    html_file: Path | None,
    shard: tuple[int, int],
    jobs: int,
    timeout: float,
    planted: str | None,
    adapter: tuple[str, ...],
) -> None:
    """Search real writers for lost rows. With --profile, break each call of that profile's cases in turn."""
    is_searched = not only or "lock" in only
    swept = [] if add or replay else list(dict.fromkeys(only))
    if unfit := [profile for profile in only if not subject_of(profile)]:
        raise click.UsageError(f"the profile {unfit[0]} makes no calls that could be searched or broken.")
    if (add or replay or others) and set(only) - {"lock"}:
        raise click.UsageError("--add, --with and --replay are for writers of a table, and so for the profile lock.")
    if seconds is not None and math.isnan(seconds):
        raise click.UsageError("--seconds is not a number.")
    if add and planted:
        raise click.UsageError("--planted changes the reference, so it does not go with --add.")
    if add and adapter:
        others = [list(adapter), *others]

    given = ["--add", add] if add else options.as_given(False, planted, adapter)
    share = seconds and seconds / (is_searched + len(swept))
    with options.adapter_command(adapter, planted) as start:
        jobs_of_sweeps = [Job(each, start, _greeting(start, timeout, each), timeout, strict, share) for each in swept]
        if is_searched:
            port = command_port(add) if add else _port(start, timeout)
            partners: list[tuple[Role, Port]] = [("other", _port(other, timeout)) for other in others]
            if add or adapter or planted:
                partners.insert(0, ("reference", REFERENCE))
            if replay:
                lines, has_failed = explorations.replayed(replay, port, partners, timeout)
                click.echo("\n".join(lines))
                sys.exit(AT_FAULT if has_failed else ALL_IS_WELL)
            exploration = Exploration(port, partners, timeout, strict)
            exploration.run(share, jobs, shard, _progress(share or USUAL_SECONDS))
            report = explorations.report_of(exploration, out, given, shard)
            click.echo("\n".join(explorations.lines_of(report)))
        else:
            report = explorations.Report(name=visible(jobs_of_sweeps[0].greeting.name))
        for job in jobs_of_sweeps:
            began, coverage = time.monotonic(), _sweep(job, jobs, shard)
            report.swept.append(sweeps.swept_of(job.profile, coverage, time.monotonic() - began, out, given))
            click.echo("\n".join(sweeps.lines_of(report.swept[-1])))

    if json_file:
        json_file.write_bytes(explorations.json_of(report))
    if html_file:
        html_file.write_bytes(explorations.html_of(report))
    answers = {partner.safe for partner in report.partners} | {each.keeps_its_promises for each in report.swept}
    sys.exit(AT_FAULT if "no" in answers else INCOMPLETE if "incomplete" in answers else ALL_IS_WELL)


def _greeting(start: list[str], timeout: float, profile: str) -> Greeting:
    with Launcher(start, timeout) as launcher, Judge(launcher) as judge:
        if profile not in judge.greeting.profiles:
            raise SuiteError(f"the adapter of {visible(judge.greeting.name)} does not declare the profile {profile}")
        return judge.greeting


def _port(start: list[str], timeout: float) -> Port:
    greeting = _greeting(start, timeout, "lock")
    return Port(visible(greeting.name), start, tuple(greeting.capabilities))


def _sweep(job: Job, jobs: int, shard: tuple[int, int]) -> Coverage:
    with progress_bar(1) as advance:
        began, shown = time.monotonic(), 0.0

        def show(coverage: Coverage) -> None:
            nonlocal shown
            by_cases = (coverage.swept["few"] + coverage.swept["unlike"]) / (2 * coverage.sweepable or 1)
            done = (time.monotonic() - began) / job.seconds if job.seconds else by_cases
            advance(done - shown, f"{coverage.tally.plays.total():,} plays of the {job.profile}")
            shown = done

        return explore(job, jobs, shard, show)


@contextmanager
def _progress(seconds: float) -> Iterator[Callable[[int, str], None]]:
    with progress_bar(seconds) as advance:
        shown_at = time.monotonic()

        def show(schedules: int, activity: str) -> None:
            nonlocal shown_at
            now = time.monotonic()
            advance(now - shown_at, f"{schedules:,} schedules, {activity}")
            shown_at = now

        yield show
