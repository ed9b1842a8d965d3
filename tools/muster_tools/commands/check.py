"""`muster check`"""

import json
import shlex
import sys
from pathlib import Path

import click
import msgspec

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
    jobs: int,
    timeout: float,
    planted: str | None,
    adapter: tuple[str, ...],
) -> None:
    """Run the conformance suite on a port, or on the reference."""
    cases = load_cases(paths, only, text)
    if not cases:
        raise SuiteError("no case is selected. -k takes a part of a case id, or a whole id such as REG-12.")

    with options.adapter_command(adapter, planted) as start, progress_bar(len(cases)) as advance:
        run = run_cases(
            cases, start, strict=strict, jobs=jobs, timeout=timeout, on_result=lambda result: advance(1, result.id)
        )

    def repeat(result: Result) -> str:
        words = ["muster", "check", *(f"--cases={path}" for path in paths), "-k", result.id]
        words += ["--strict"] * strict + (["--planted", planted] if planted else [])
        return shlex.join([*words, "--", *adapter] if adapter else words)

    if json_file:
        json_file.write_text(json.dumps(msgspec.to_builtins(run), indent=1) + "\n")
    click.echo("\n".join(report(run, repeat)))
    if run.counts["skipped"] == len(cases):
        raise SuiteError("no case ran")
    sys.exit(run.has_failed)
