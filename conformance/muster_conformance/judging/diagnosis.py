"""Groups a run's failures by their likely cause, and ranks the causes by the harm that they do.

A failure is put down to the first of these that explains it:

1. The adapter broke the protocol, or has a stub that is not written yet, so the port was not heard.
2. A known fault of another requirement, nearly all of whose cases fail in this run too (see `signatures`).
3. An exception, crash or hang, with the others like it, unless a wrong answer shows the same mistake.
4. The mistake that its case was written to show.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from muster_conformance import profiles
from muster_conformance.adapters.protocol import operations_of
from muster_conformance.catalogue.causes import HARMS, arises_in_own_use, causes, mistakes_shown_by, requirement_of
from muster_conformance.catalogue.requirements import is_advisory
from muster_conformance.judging.results import Cause, Outcome, Result
from muster_conformance.judging.signatures import Signature, signatures_of
from muster_conformance.judging.slips import likely_slip
from muster_conformance.text import shorten

# The share of a known fault's cases that have to fail before that fault is suspected.
_LIKENESS = 0.75
_UNWRITTEN = re.compile(r"^([\w.]+) throws not written yet(?:: (.*))?")


def diagnose(
    results: Sequence[Result],
    outcomes: Collection[Outcome] = ("failed", "error"),
    known: Iterable[Signature] | None = None,
) -> list[Cause]:
    """The causes of the results that have one of these `outcomes`, the worst first."""
    # A stub shows nothing of the port, so its cases are no evidence for any other cause.
    stubs = {result.id: stub for result in results if (stub := _UNWRITTEN.match(_what_happened(result)))}
    unwritten = _unwritten_causes(
        [(each, stubs[each.id]) for each in results if each.id in stubs and each.outcome in outcomes]
    )
    results = [result for result in results if result.id not in stubs]
    failures = [result for result in results if result.outcome in outcomes]
    if not failures:
        return unwritten
    if known is None:
        failing_profiles = {result.profile for result in failures}.intersection(profiles.NAMES)
        known = [signature for profile in sorted(failing_profiles) for signature in signatures_of(profile)]
    shown = _mistakes_shown(results)
    blamed = _blamed_on_known_faults(results, shown, known)
    answered_wrongly = {shown.get(result.id) for result in failures if result.outcome != "error"}

    protocol_errors: defaultdict[str, list[Result]] = defaultdict(list)
    errors: defaultdict[str, list[Result]] = defaultdict(list)
    by_mistake: defaultdict[str, list[Result]] = defaultdict(list)
    for result in failures:
        if result.breaks_protocol:
            protocol_errors[_generalised(result.message)].append(result)
        elif result.id in blamed:
            by_mistake[blamed[result.id]].append(result)
        elif result.id not in shown or shown[result.id] not in answered_wrongly:
            errors[_generalised(_what_happened(result))].append(result)
        else:
            by_mistake[shown[result.id]].append(result)

    found = [_protocol_cause(group) for group in protocol_errors.values()]
    found += [_error_cause(group, shown) for group in errors.values()]
    found += [_cause(mistake, group, shown) for mistake, group in by_mistake.items()]
    hinted = {result.id for result in failures if likely_slip(result.message)}
    return unwritten + sorted(found, key=lambda cause: _rank(cause, is_slip=cause.cases[0] in hinted))


def _unwritten_causes(stubs: Sequence[tuple[Result, re.Match[str]]]) -> list[Cause]:
    """One for each request that is not written, in the order of the chapters, in which each builds on the last."""
    found = []
    for declared in (each for profile in profiles.NAMES for each in operations_of(profile)) if stubs else ():
        if group := [(result, stub[2]) for result, stub in stubs if stub[1] == declared.name]:
            first, advice = group[0]
            cause = Cause(
                requirement="",
                harm=None,
                symptom=f"{declared.name} is not written yet",
                own_use=True,
                slip=shorten(advice or "fill in its stub", 160),
                cases=[result.id for result, _ in group],
                repeat=first.repeat,
            )
            found.append(cause)
    return found


def _has_failed(result: Result) -> bool:
    return result.outcome in ("failed", "error", "warned", "xfailed")


def _mistakes_shown(results: Sequence[Result]) -> dict[str, str]:
    """The mistake that each failed case shows. Of several, it is one that some other case shows by itself."""
    candidates = {
        result.id: mistakes_shown_by(result.id, result.requirements) for result in results if _has_failed(result)
    }
    certain = {names[0] for names in candidates.values() if len(names) == 1}
    return {
        case: min(names, key=lambda name: (name not in certain, not is_advisory([requirement_of(name)])))
        for case, names in candidates.items()
        if names
    }


def _blamed_on_known_faults(
    results: Sequence[Result], shown: dict[str, str], known: Iterable[Signature]
) -> dict[str, str]:
    """For each failure that a known fault of another requirement explains, that requirement's mistake."""
    judged = {result.id for result in results if result.outcome != "skipped"}
    failed = {result.id: result for result in results if result.id in shown}
    suspects = []
    for signature in known:
        seen = signature.cases & failed.keys()
        # A case that a mistake of some other requirement is known to explain is no sign of this fault.
        own = sorted(
            case
            for case in seen
            if {signature.requirement, requirement_of(shown[case])} <= {*failed[case].requirements}
        )
        if own and (likeness := len(seen) / len(signature.cases & judged)) >= _LIKENESS:
            suspects.append((len(seen) * likeness, signature.requirement, seen, own))

    blamed: dict[str, str] = {}
    for _, requirement, seen, own in sorted(suspects, key=lambda suspect: -suspect[0]):
        unexplained = [case for case in own if case not in blamed]
        if not unexplained:
            continue
        mistakes = {case: _mistake_of(requirement, failed[case]) for case in unexplained}
        commonest = max(mistakes.values(), key=list(mistakes.values()).count)
        blamed = dict.fromkeys(seen, commonest) | mistakes | blamed
    return blamed


def _mistake_of(requirement: str, result: Result) -> str:
    names = mistakes_shown_by(result.id, result.requirements)
    return next(name for name in names if requirement_of(name) == requirement)


def _cause(name: str, group: list[Result], shown: dict[str, str]) -> Cause:
    mistake = causes().mistakes[name]
    direct = [result for result in group if shown[result.id] == name] or group
    best = min(direct, key=lambda result: (not arises_in_own_use(result.id), len(result.requirements)))
    return Cause(
        requirement=requirement_of(name),
        harm=mistake.harm,
        symptom=mistake.symptom,
        own_use=arises_in_own_use(best.id),
        slip=likely_slip(best.message) or mistake.slip,
        cases=[best.id, *(result.id for result in group if result is not best)],
        repeat=best.repeat,
    )


def _error_cause(group: list[Result], shown: dict[str, str]) -> Cause:
    """Whatever else an exception costs, it leaves its caller without an answer."""
    first = group[0]
    harms = [causes().mistakes[shown[result.id]].harm for result in group if result.id in shown]
    return Cause(
        requirement=first.requirements[0],
        harm=min([*harms, "stall"], key=HARMS.index),
        symptom=shorten(_what_happened(first), 160),
        own_use=any(arises_in_own_use(result.id) for result in group),
        cases=[result.id for result in group],
        repeat=first.repeat,
    )


def _protocol_cause(group: list[Result]) -> Cause:
    first = group[0]
    return Cause(
        requirement="",
        harm=None,
        symptom=shorten(first.message, 200),
        own_use=True,
        slip="mend this first, since it hides what the port does",
        cases=[result.id for result in group],
        repeat=first.repeat,
    )


def _what_happened(result: Result) -> str:
    """Of a stack trace, the line that is not indented says what was thrown: the last such line in Python."""
    headlines = [line for line in result.details.get("error", "").splitlines() if line[:1].strip()]
    if not headlines:
        return result.message
    thrown = headlines[-1] if headlines[0].startswith("Traceback") else headlines[0]
    return f"{result.message.partition(' ')[0]} throws {thrown}"


def _generalised(message: str) -> str:
    """The message without what varies from case to case: numbers, paths and quoted text."""
    return re.sub(r"[0-9]+|/\S+|\"[^\"]*\"|'[^']*'|\{.*", "", message)


def _rank(cause: Cause, is_slip: bool) -> tuple[int, bool, bool, int, int]:
    """The adapter comes first, a MUST before a SHOULD, and harm in the port's own use before any other."""
    if cause.harm is None or is_slip:
        return 0, False, False, 0, -len(cause.cases)
    is_minor = is_advisory([cause.requirement]) or cause.harm == "cosmetic"
    return 1, is_minor, not cause.own_use, HARMS.index(cause.harm), -len(cause.cases)
