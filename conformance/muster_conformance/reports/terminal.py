"""The report that `muster check` prints."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from textwrap import indent

from click import style

from muster_conformance.catalogue.requirements import requirements, unknown_names
from muster_conformance.judging.results import Outcome, Result, Run
from muster_conformance.text import visible

_COLOURS: dict[Outcome, str] = {
    "passed": "green",
    "failed": "red",
    "error": "red",
    "xpassed": "red",
    "warned": "yellow",
    "xfailed": "yellow",
    "skipped": "cyan",
}
_ALSO_LISTED = 8


def grouped_faults(run: Run) -> list[list[Result]]:
    """What went wrong, grouped by requirement. The worst comes last, where a terminal leaves it in view."""
    groups: defaultdict[tuple[str, ...], list[Result]] = defaultdict(list)
    for outcome in "warned", "xpassed", "error", "failed":
        for result in run.cases:
            if result.outcome == outcome:
                groups[outcome, *(result.requirements if result.details else [])].append(result)
    return list(groups.values())


def report(run: Run) -> Iterator[str]:
    """Failures, then the summary. Of the cases that fail one requirement, the first is shown in full."""
    for first, *others in grouped_faults(run):
        yield explain(first)
        for other in others[:_ALSO_LISTED]:
            yield f"  {style('also', bold=True)} {other.id}: {other.message}"
        if len(others) > _ALSO_LISTED:
            yield f"  and {len(others) - _ALSO_LISTED} more"
        yield ""
    yield from _summary(run)


def explain(result: Result) -> str:
    """All that a port's author needs to mend one failure."""
    blocks = {"case": result.about} if result.about else {}
    for name in result.requirements if result.details else ():
        blocks[requirements()[name].heading] = requirements()[name].text
    blocks |= result.details | {"mend the list with" if result.outcome == "xpassed" else "repeat with": result.repeat}
    lines = [
        style(f"{result.outcome.upper()} {result.id}", fg=_COLOURS[result.outcome], bold=True),
        f"  {result.message}",
    ]
    for label, text in blocks.items():
        lines += style(f"  {label}", bold=True), indent(text, "    ")
    return "\n".join(lines)


def _summary(run: Run) -> Iterator[str]:
    by_profile: defaultdict[str, Counter[Outcome]] = defaultdict(Counter)
    for result in run.cases:
        by_profile[result.profile][result.outcome] += 1
    for reason, count in Counter(result.message for result in run.cases if result.outcome == "skipped").items():
        yield f"skipped {count}: {reason}"
    declared = run.adapter.profiles + run.adapter.capabilities + run.adapter.extensions
    for name in unknown_names(declared) if run.counts["skipped"] else ():
        yield style(f"the adapter declares {visible(repr(name))}, which the spec does not know", fg="yellow")
    for profile, counts in by_profile.items():
        yield f"{profile:<11} {_tally(counts)}"
    for problem in run.problems:
        yield style(visible(problem), fg="red")
    yield style(f"{visible(run.adapter.name)}: ", bold=True) + f"{_tally(run.counts)} in {run.seconds:.2f} s"


def _tally(counts: Counter[Outcome]) -> str:
    return ", ".join(style(f"{counts[name]} {name}", fg=colour) for name, colour in _COLOURS.items() if counts[name])
