"""`muster check`"""

import json
import shlex
import sys
from pathlib import Path

import click
import msgspec

from muster_conformance import known_failures
from muster_conformance.cases import load_cases
from muster_conformance.errors import SuiteError
from muster_conformance.reports.terminal import report
from muster_conformance.results import Result
from muster_conformance.runner import run_cases
from muster_tools import options
from muster_tools.progress import progress_bar


@click.command()
@options.profile
@click.option(
    "-k", "text", default="", metavar="TEXT", help="Only cases with TEXT in their id, or of that requirement."
)
@click.option(
    "--cases",
    "paths",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="Run this fixture file or folder, not the suite's own. Repeatable.",
)
@click.option("--strict", is_flag=True, help="Fail on a SHOULD, too.")
@click.option("--json", "json_file", type=options.OutputFile(), help="Write every result as JSON.")
@click.option("--junit", "junit_file", type=options.OutputFile(), help="Write every result as JUnit XML.")
@click.option(
    "--known-failures",
    "known_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Expect the cases in this list to fail.",
)
@click.option(
    "--write-known-failures", "new_known_file", type=options.OutputFile(), help="Bring such a list up to date."
)
@click.option("-j", "--jobs", type=click.IntRange(1, 256), default=1, metavar="N", help="Run N adapters at once.")
@options.timeout
@options.planted
@options.adapter
def command(
    only: tuple[str, ...],
    text: str,
    paths: tuple[Path, ...],
    strict: bool,
    json_file: Path | None,
    junit_file: Path | None,
    known_file: Path | None,
    new_known_file: Path | None,
    jobs: int,
    timeout: float,
    planted: str | None,
    adapter: tuple[str, ...],
) -> None:
    """Run the conformance suite on a port, or on the reference."""
    cases = load_cases(paths, only, text)
    if not cases:
        raise SuiteError("no case is selected. -k takes a part of a case id, or a whole id such as REG-12.")
    known = known_failures.read_known_failures(known_file) if known_file else []

    with options.adapter_command(adapter, planted) as start, progress_bar(len(cases)) as advance:
        run = run_cases(
            cases, start, strict=strict, jobs=jobs, timeout=timeout, on_result=lambda result: advance(1, result.id)
        )

    def every_id() -> list[str]:
        return [case.id for case in load_cases() + (load_cases(paths) if paths else [])]

    def repeat(result: Result) -> str:
        words = ["muster", "check", *(f"--cases={path}" for path in paths), "-k", result.id]
        return shlex.join(words + options.as_given(strict, planted, adapter))

    if new_known_file:
        known_failures.write_known_failures(new_known_file, run, every_id())
        known = known_failures.read_known_failures(new_known_file)
    for result in run.cases:
        known_failures.excuse(result, known)
    run.problems += known_failures.stale_entries(known, [case.id for case in cases], every_id)

    if json_file:
        json_file.write_text(json.dumps(msgspec.to_builtins(run), indent=1) + "\n")
    if junit_file:
        from muster_conformance.reports.junit import junit

        junit_file.write_text(junit(run, repeat), "utf-8")
    click.echo("\n".join(report(run, repeat)))
    if run.counts["skipped"] == len(cases):
        raise SuiteError("no case ran")
    sys.exit(run.has_failed)
