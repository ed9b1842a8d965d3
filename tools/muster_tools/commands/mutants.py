"""`muster mutants`"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import msgspec

from muster_conformance.catalogue.cases import load_cases
from muster_conformance.errors import SuiteError
from muster_conformance.power.mutants import Mutant, hunt
from muster_conformance.power.planting import faults
from muster_tools import options
from muster_tools.progress import progress_bar


@click.command()
@options.profile
@click.option(
    "-k", "text", default="", metavar="TEXT", help="Only faults with TEXT in their id, or of that requirement."
)
@click.option("--list", "only_list", is_flag=True, help="Name the faults, and run nothing.")
@click.option("--every-case", is_flag=True, help="Find every case that catches a fault, not just the first.")
@click.option("--json", "json_file", type=options.OutputFile(), help="Write every result as JSON.")
@click.option("-j", "--jobs", type=click.IntRange(1, 256), default=2, metavar="N", help="Try N faults at once.")
def command(
    only: tuple[str, ...], text: str, only_list: bool, every_case: bool, json_file: Path | None, jobs: int
) -> None:
    """Plant faults in the reference, and check that the suite catches each."""
    chosen = [fault for fault in faults(only) if text in fault.id or text.upper() == fault.requirement]
    if not chosen:
        raise SuiteError("no fault is selected; `muster mutants --list` names them")
    if only_list:
        click.echo("\n".join(f"{fault.requirement:<7} {fault.id}: {fault.about}" for fault in chosen))
        return

    cases, mutants, pool = load_cases(), [], ThreadPoolExecutor(jobs)
    try:
        with progress_bar(len(chosen)) as advance:
            for mutant in pool.map(lambda fault: hunt(fault, cases, options.REFERENCE_ADAPTER, every_case), chosen):
                mutants.append(mutant)
                advance(1, mutant.id)
    finally:
        pool.shutdown(cancel_futures=True)  # an interrupt does not wait for the faults that are still queued

    if json_file:
        json_file.write_bytes(msgspec.json.format(msgspec.json.encode({"mutants": mutants})) + b"\n")
    width = max(len(mutant.id) for mutant in mutants)
    for mutant in mutants:
        click.echo(f"{mutant.requirement:<7} {mutant.id:<{width}}  {_verdict(mutant)}")
    click.echo(f"{sum(mutant.caught for mutant in mutants)} of {len(mutants)} planted faults caught")
    sys.exit(any(not mutant.caught and not mutant.skipped for mutant in mutants))


def _verdict(mutant: Mutant) -> str:
    if mutant.caught:
        return f"{click.style('caught', fg='green')} by {', '.join(mutant.cases)}"
    if mutant.skipped:
        return f"{click.style('skipped', fg='cyan')}: {mutant.skipped}"
    return f"{click.style('MISSED', fg='red', bold=True)}: {mutant.about}"
