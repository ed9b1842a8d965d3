"""`muster mutants`"""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import click
import msgspec

from muster_conformance.adapters.launcher import REFERENCE_ADAPTER, Launcher
from muster_conformance.catalogue.cases import is_selected, load_cases
from muster_conformance.errors import SuiteError
from muster_conformance.judging import verdicts
from muster_conformance.judging.results import Result
from muster_conformance.judging.signatures import signatures_of, write_signatures
from muster_conformance.power.mutants import Mutant, judge_fault, mutant_of, signature_of
from muster_conformance.power.planting import Fault, faults, planted
from muster_tools import options
from muster_tools.progress import progress_bar


@click.command()
@options.profile
@click.option(
    "-k", "keywords", multiple=True, metavar="TEXT", help="Only faults with TEXT in their id, or of that requirement."
)
@click.option("--list", "only_list", is_flag=True, help="Name the faults, and run nothing.")
@click.option("--every-case", is_flag=True, help="Run all cases of a fault's profile, and see what is blamed first.")
@click.option("--record", is_flag=True, help="Do that, and keep what each fault fails as its signature.")
@click.option("--json", "json_file", type=options.OutputFile(), help="Write every result as JSON.")
@options.jobs(default=2, about="Try N faults at once.")
def command(
    only: tuple[str, ...],
    keywords: tuple[str, ...],
    only_list: bool,
    every_case: bool,
    record: bool,
    json_file: Path | None,
    jobs: int,
) -> None:
    """Plant faults in the reference, and check that the suite catches each."""
    chosen = [fault for fault in faults(only) if is_selected(fault.id, [fault.requirement], keywords)]
    for keyword in keywords:
        if not any(is_selected(fault.id, [fault.requirement], [keyword]) for fault in chosen):
            raise SuiteError(f"no fault is selected by -k {keyword}; `muster mutants --list` names them")
    if only_list:
        click.echo("\n".join(f"{fault.requirement:<7} {fault.id}: {fault.about}" for fault in chosen))
        return

    every_case = every_case or record
    results = _judge_all(chosen, every_case, jobs)
    if record:
        _record(chosen, results)
    mutants = [
        mutant_of(fault, results[fault.id], signatures_of(fault.profile) if every_case else None) for fault in chosen
    ]
    if json_file:
        json_file.write_bytes(msgspec.json.format(msgspec.json.encode({"mutants": mutants})) + b"\n")
    _print(mutants, every_case)
    if any(not mutant.caught and not mutant.skipped for mutant in mutants):
        sys.exit(verdicts.AT_FAULT)
    if any(mutant.skipped for mutant in mutants):
        sys.exit(verdicts.INCOMPLETE)


def _judge_all(chosen: Sequence[Fault], every_case: bool, jobs: int) -> dict[str, list[Result]]:
    cases, results, pool = load_cases(), {}, ThreadPoolExecutor(jobs)
    launchers: dict[str, Launcher] = {}
    is_over = Event()

    def judge(fault: Fault) -> list[Result]:
        with planted(fault.edits, REFERENCE_ADAPTER) as adapter, Launcher(adapter) as launcher:
            launchers[fault.id] = launcher
            try:
                return [] if is_over.is_set() else judge_fault(fault, cases, launcher, every_case)
            finally:
                del launchers[fault.id]

    try:
        with progress_bar(len(chosen)) as advance:
            for fault, run in zip(chosen, pool.map(judge, chosen), strict=True):
                results[fault.id] = run
                advance(1, fault.id)
    finally:
        # An interrupt waits neither for the faults that are being judged, nor for those that are still queued.
        is_over.set()
        for launcher in list(launchers.values()):
            launcher.interrupt()
        pool.shutdown(cancel_futures=True)
    return results


def _record(chosen: Sequence[Fault], results: dict[str, list[Result]]) -> None:
    """Replaces the signatures of the chosen faults, and drops those of faults that are gone."""
    for profile in {fault.profile for fault in chosen}:
        signatures = {signature.fault: signature for signature in signatures_of(profile)}
        signatures |= {fault.id: signature_of(fault, results[fault.id]) for fault in chosen}
        current = [fault for fault in faults() if fault.profile == profile and fault.id in signatures]
        write_signatures(profile, [signatures[fault.id] for fault in current])
    signatures_of.cache_clear()


def _print(mutants: Sequence[Mutant], every_case: bool) -> None:
    width = max(len(mutant.id) for mutant in mutants)
    for mutant in mutants:
        click.echo(f"{mutant.requirement:<7} {mutant.id:<{width}}  {_verdict(mutant)}")
        if mutant.unrelated:
            click.echo(f"        also fails {', '.join(mutant.unrelated)}")
        if every_case and mutant.caught and mutant.first_cause != mutant.requirement:
            click.echo(f"        the first cause listed is {mutant.first_cause or 'the adapter'}")
    click.echo(f"{sum(mutant.caught for mutant in mutants)} of {len(mutants)} planted faults caught")
    if every_case:
        first = sum(mutant.first_cause == mutant.requirement for mutant in mutants)
        if_new = sum(mutant.first_cause_if_new == mutant.requirement for mutant in mutants)
        click.echo(f"{first} are the first cause listed, and {if_new} would be without their own signatures")


def _verdict(mutant: Mutant) -> str:
    if mutant.caught:
        return f"{click.style('caught', fg='green')} by {', '.join(mutant.cases)}"
    if mutant.skipped:
        return f"{click.style('NOT JUDGED', fg='yellow', bold=True)}: {mutant.skipped}"
    return f"{click.style('MISSED', fg='red', bold=True)}: {mutant.about}"
