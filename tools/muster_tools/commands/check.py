"""`muster check`"""

import json
import shlex
import sys
from pathlib import Path

import click
import msgspec

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import Case
from muster_conformance.catalogue.selection import Selection
from muster_conformance.errors import SuiteError
from muster_conformance.judging import known_failures
from muster_conformance.judging.diagnosis import diagnose
from muster_conformance.judging.results import Run
from muster_conformance.judging.runner import run_cases
from muster_conformance.judging.verdicts import exit_status
from muster_conformance.reports.terminal import report
from muster_conformance.text import visible
from muster_tools import options
from muster_tools.progress import progress_bar


@click.command()
@options.profile
@click.option(
    "-k",
    "keywords",
    multiple=True,
    metavar="TEXT",
    help="Only cases with TEXT in their id, or of that requirement. Repeatable.",
)
@click.option("--skip", "skipped", multiple=True, metavar="GLOB", help="Leave these cases unjudged. Repeatable.")
@click.option(
    "--cases",
    "paths",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="Run this fixture file or folder, not the suite's own. Repeatable.",
)
@click.option("--shard", default="1/1", metavar="I/N", help="Run the I-th of N equal parts of the cases.")
@click.option("--list", "only_list", is_flag=True, help="Name the selected cases, and run nothing.")
@click.option("--strict", is_flag=True, help="Fail on a SHOULD, too.")
@click.option("--allow-incomplete", is_flag=True, help="Accept that some requirements cannot be judged.")
@click.option(
    "--known-failures",
    "known_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Expect the cases in this list to fail.",
)
@click.option(
    "--write-known-failures", "new_known_file", type=options.OutputFile(), help="Bring such a list up to date."
)
@click.option("--json", "json_file", type=options.OutputFile(), help="Write every result as JSON.")
@click.option("--junit", "junit_file", type=options.OutputFile(), help="Write every result as JUnit XML.")
@click.option("--html", "html_file", type=options.OutputFile(), help="Write every result as one web page.")
@click.option(
    "--summary",
    "summary_file",
    type=options.OutputFile(),
    envvar="GITHUB_STEP_SUMMARY",
    show_envvar=True,
    help="Append a GitHub step summary.",
)
@click.option("-v", "--verbose", is_flag=True, help="Show every failure and warning in full.")
@click.option("--trace", is_flag=True, help="Print every line to and from the adapter, on stderr. Use it with -k.")
@options.jobs(default=1)
@options.timeout
@options.planted
@options.adapter
def command(
    only: tuple[str, ...],
    keywords: tuple[str, ...],
    skipped: tuple[str, ...],
    paths: tuple[Path, ...],
    shard: str,
    only_list: bool,
    strict: bool,
    allow_incomplete: bool,
    known_file: Path | None,
    new_known_file: Path | None,
    verbose: bool,
    trace: bool,
    jobs: int,
    timeout: float,
    planted: str | None,
    adapter: tuple[str, ...],
    **report_files: Path | None,
) -> None:
    """Run the conformance suite on a port, or on the reference.

    The exit status is 0 if all is well, 1 if the port is at fault, 2 if Muster could not do its job, and 3 if nothing
    failed but something went unjudged.
    """
    selection = Selection(paths=paths, profiles=only, keywords=keywords, skipped=skipped, shard=shard)
    cases = selection.load()
    if only_list:
        click.echo("\n".join(_listed(case, verbose) for case in cases if not selection.skips(case)))
        return
    # A list that is about to be rewritten is read now too, so that a bad line is named before the run.
    listed = new_known_file if new_known_file and new_known_file.exists() else known_file
    known = known_failures.read_known_failures(listed) if listed else []
    if known and new_known_file and not (adapter or planted or paths):
        raise SuiteError(f"with no adapter this would judge the reference, and empty {new_known_file}; add -- ADAPTER")

    with (
        options.adapter_command(adapter, planted) as start,
        Launcher(start, timeout, (lambda line: click.echo(visible(line), err=True)) if trace else None) as launcher,
        progress_bar(len(cases)) as advance,
    ):
        run = run_cases(cases, launcher, strict, jobs, lambda result: advance(1, result.id), selection)

    if new_known_file and not (run.obstacles or run.problems):  # no list makes a run green that was cut short
        known_failures.write_known_failures(new_known_file, run, cases, paths)
        before, known = len(known), known_failures.read_known_failures(new_known_file)
        click.echo(f"wrote {new_known_file}, which had {before} entries and has {len(known)}")
    run.problems += known_failures.stale_entries(known, cases, paths)
    entries = known_failures.listed_cases(known, cases)
    for result in run.cases:
        known_failures.excuse(result, entries, allow_incomplete)
    _add_commands(run, selection, known_file, options.as_given(strict, planted, adapter))
    run.causes = diagnose(run.cases)

    click.echo("\n".join(report(run, "all" if verbose else "causes" if keywords else "brief")))
    _write_reports(run, **report_files)
    if run.obstacles:
        raise SuiteError("; ".join(run.obstacles))
    sys.exit(exit_status(run))


def _listed(case: Case, verbose: bool) -> str:
    return visible(f"{case.id}  # {', '.join(case.requirements)}  {case.about}".rstrip()) if verbose else case.id


def _add_commands(run: Run, selection: Selection, known_file: Path | None, implementation: list[str]) -> None:
    """Gives each failure the command that shows it again, or that mends the list."""
    mend = [word for name in selection.profiles for word in ("--profile", name)]
    mend += "--write-known-failures", str(known_file)
    for result in run.cases:
        if result.outcome not in ("passed", "skipped"):
            middle = mend if result.outcome == "xpassed" else ["-k", result.id]
            result.repeat = visible(shlex.join(selection.command + middle + implementation))


def _write_reports(
    run: Run, json_file: Path | None, junit_file: Path | None, html_file: Path | None, summary_file: Path | None
) -> None:
    if json_file:
        json_file.write_text(json.dumps(msgspec.to_builtins(run)) + "\n")
    if junit_file:
        from muster_conformance.reports.junit import junit

        junit_file.write_text(junit(run), "utf-8")
    if html_file:
        from muster_conformance.reports.html import html

        html_file.write_bytes(html({visible(run.adapter.name): run}))
    if summary_file:
        from muster_conformance.reports.github import step_summary

        with summary_file.open("a", encoding="utf-8") as file:
            file.write(step_summary(run))
