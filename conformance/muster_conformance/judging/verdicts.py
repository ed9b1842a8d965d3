"""Gives each profile its verdict, and the run its exit status.

A verdict is about the port, and no option or list improves it. The exit status is about the run: it is 0 if nothing
went wrong that the user has not accepted.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from muster_conformance.catalogue.requirements import in_spec_order, is_advisory
from muster_conformance.judging.results import FAILING, Result, Run, Verdict

ALL_IS_WELL, AT_FAULT, COULD_NOT_JUDGE, INCOMPLETE = 0, 1, 2, 3


class Gap(NamedTuple):
    """The cases that went unjudged for one reason. A gap in SHOULDs alone is not `binding`, except under `--strict`."""

    reason: str
    requirements: list[str]
    cases: int
    is_binding: bool


def leaves_a_gap(result: Result, strict: bool) -> bool:
    return result.is_unjudged and (strict or not is_advisory(result.requirements))


def _breaks_a_rule(result: Result, strict: bool) -> bool:
    outcome = result.excused or result.outcome
    if outcome == "xfailed":  # a stored run need not say what was excused
        return strict or not is_advisory(result.requirements)
    return outcome in ("failed", "error")


def verdict_of(results: Sequence[Result], strict: bool) -> Verdict:
    if any(_breaks_a_rule(result, strict) for result in results):
        return "fails"
    nothing_ran = all(result.outcome == "skipped" for result in results)
    if nothing_ran or any(leaves_a_gap(result, strict) for result in results):
        return "incomplete"
    return "conforms"


def verdicts_of(results: Iterable[Result], strict: bool) -> dict[str, Verdict]:
    by_profile: defaultdict[str, list[Result]] = defaultdict(list)
    for result in results:
        by_profile[result.profile].append(result)
    return {profile: verdict_of(own, strict) for profile, own in by_profile.items()}


def overall(run: Run) -> Verdict:
    """The worst of the profiles' verdicts."""
    if "fails" in run.verdicts.values():
        return "fails"
    return "conforms" if set(run.verdicts.values()) == {"conforms"} and not run.obstacles else "incomplete"


def gaps_of(results: Iterable[Result], strict: bool) -> list[Gap]:
    """The binding gaps come first, and of those the widest."""
    groups: defaultdict[tuple[str, bool], list[Result]] = defaultdict(list)
    for result in results:
        if result.is_unjudged:
            groups[result.message, leaves_a_gap(result, strict)].append(result)
    gaps = [
        Gap(reason, in_spec_order(name for result in group for name in result.requirements), len(group), is_binding)
        for (reason, is_binding), group in groups.items()
    ]
    return sorted(gaps, key=lambda gap: (not gap.is_binding, -gap.cases))


def exit_status(run: Run) -> int:
    if run.obstacles:
        return COULD_NOT_JUDGE
    if run.problems or any(result.outcome in FAILING for result in run.cases):
        return AT_FAULT
    if any(leaves_a_gap(result, run.strict) and not result.excused for result in run.cases):
        return INCOMPLETE
    return ALL_IS_WELL
