"""Measures the suite: each planted fault must fail a case of the requirement that it breaks, and be named first."""

from collections.abc import Sequence

import msgspec

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import Case
from muster_conformance.catalogue.requirements import is_advisory
from muster_conformance.judging.diagnosis import diagnose
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import Result
from muster_conformance.judging.runner import run_cases
from muster_conformance.judging.signatures import Signature
from muster_conformance.power.planting import Fault

# A race may happen to go well, above all on a busy machine.
_TRIES_OF_A_RACE = 5


class Mutant(msgspec.Struct, kw_only=True):
    """What the suite made of one planted fault.

    `cases` caught it. `skipped` gives the reason if none did, and one that might have could not be judged. With
    `--every-case`, `unrelated` are the failed cases that do not cite its requirement, and `first_cause` is the
    requirement that `muster check` lists first. `first_cause_if_new` is the same without this fault's own signature.
    """

    id: str
    requirement: str
    about: str
    caught: bool
    cases: list[str]
    skipped: str | None = None
    unrelated: list[str] = []
    first_cause: str | None = None
    first_cause_if_new: str | None = None


def judge_fault(fault: Fault, cases: Sequence[Case], launcher: Launcher, every_case: bool) -> list[Result]:
    """Runs the cases of the fault's requirement until one catches it, or else `every_case` of its profile.

    The launcher starts a reference in which the fault is planted.
    """
    strict = is_advisory([fault.requirement])
    own = [case for case in cases if fault.requirement in case.requirements and not case.golden]
    results: list[Result] = []
    if every_case:
        of_profile = [case for case in cases if case.profile == fault.profile]
        others = [case for case in of_profile if fault.requirement not in case.requirements]
        results = run_cases(own + others, launcher, strict).cases
        if any(_catches(result, fault) for result in results):
            return results
    races = [case for case in own if case.is_race] * (_TRIES_OF_A_RACE - 1)
    with Judge(launcher, strict) as judge:
        for case in races if every_case else own + races:
            results.append(judge.judge(case)[0])
            if _catches(results[-1], fault):
                break
    return list({result.id: result for result in results}.values())


def _catches(result: Result, fault: Fault) -> bool:
    """Only a wrong answer counts, since a fault that was planted badly would crash on any case."""
    return result.outcome == "failed" and fault.requirement in result.requirements


def signature_of(fault: Fault, results: Sequence[Result]) -> Signature:
    failed = frozenset(result.id for result in results if result.outcome in ("failed", "error", "warned"))
    return Signature(fault.id, fault.requirement, failed)


def mutant_of(fault: Fault, results: Sequence[Result], known: Sequence[Signature] | None) -> Mutant:
    """`known` are the signatures by which to diagnose the results, if those are of every case."""
    catchers = [result.id for result in results if _catches(result, fault)]
    reasons = [result.message for result in results if result.is_unjudged and fault.requirement in result.requirements]
    mutant = Mutant(
        id=fault.id, requirement=fault.requirement, about=fault.about, caught=bool(catchers), cases=catchers
    )
    if reasons and not catchers:
        mutant.skipped = reasons[0]
    if known is not None:
        failed = [result for result in results if result.outcome in ("failed", "error")]
        mutant.unrelated = [result.id for result in failed if fault.requirement not in result.requirements]
        mutant.first_cause = _first_cause(results, known)
        mutant.first_cause_if_new = _first_cause(results, [other for other in known if other.fault != fault.id])
    return mutant


def _first_cause(results: Sequence[Result], known: Sequence[Signature]) -> str | None:
    causes = diagnose(results, known=known)
    return causes[0].requirement if causes else None
