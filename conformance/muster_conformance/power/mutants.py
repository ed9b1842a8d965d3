"""Measures the suite: each planted fault must fail a case of the requirement that it breaks."""

from collections.abc import Sequence

import msgspec

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import Case
from muster_conformance.catalogue.requirements import requirements
from muster_conformance.judging.judge import Judge
from muster_conformance.power.planting import Fault, planted


class Mutant(msgspec.Struct):
    """`skipped` gives the reason if a case that might have caught the fault cannot run on this machine."""

    id: str
    requirement: str
    about: str
    caught: bool
    cases: list[str]
    skipped: str | None = None


def hunt(fault: Fault, cases: Sequence[Case], reference_command: Sequence[str], every_case: bool = False) -> Mutant:
    """Only a wrong answer counts as a catch, since a fault that was planted badly would crash on any case."""
    is_advisory = requirements()[fault.requirement].level == "SHOULD"
    catchers, skipped = [], None
    with (
        planted(fault.edits, reference_command) as command,
        Launcher(command) as launcher,
        Judge(launcher, strict=is_advisory) as judge,
    ):
        for case in cases:
            if fault.requirement in case.requirements and not case.golden:
                result, _ = judge.judge(case)
                if result.outcome == "skipped":
                    skipped = result.message
                elif result.outcome == "failed":
                    catchers.append(case.id)
                    if not every_case:
                        break
    return Mutant(fault.id, fault.requirement, fault.about, bool(catchers), catchers, None if catchers else skipped)
