"""The report that `muster check` prints. It ends with what to fix first, where a terminal leaves that in view."""

from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import Literal

from click import style

from muster_conformance.catalogue.requirements import requirements
from muster_conformance.explore.drawing import SCHEDULE
from muster_conformance.judging.diagnosis import diagnose
from muster_conformance.judging.results import Cause, Result, Run
from muster_conformance.reports import wording
from muster_conformance.text import visible

# `brief` is the default. `causes` shows a case of every cause and warning in full, and `all` shows every case.
Detail = Literal["brief", "causes", "all"]

_MOST_LINES = 148
_MOST_CAUSES = 70
_MOST_NOTES = 12
_MOST_IN_FULL = 3
_MOST_BLOCK_LINES = 9

_COLOURS = {
    "passed": "green",
    "conforms": "green",
    "failed": "red",
    "fails": "red",
    "error": "red",
    "xpassed": "red",
    "warned": "yellow",
    "xfailed": "yellow",
    "incomplete": "yellow",
    "skipped": "cyan",
    "not applicable": "cyan",
}


def report(run: Run, detail: Detail = "brief") -> list[str]:
    """The lines of the report. A brief one has at most 150, whatever the port did."""
    is_brief = detail == "brief"
    ending = list(_summary(run, is_brief))
    if run.causes:
        ending += "", *ranked_list(run.causes, _MOST_CAUSES if is_brief else None)
    results = {result.id: result for result in run.cases}
    if not is_brief:
        warnings = diagnose(run.cases, ["warned"])
        return [line for cause in warnings + run.causes[::-1] for line in _in_full(cause, results, detail)] + ending

    shown: list[str] = []
    for cause in run.causes[:_MOST_IN_FULL]:
        lines = [*explain(results[cause.cases[0]], is_cut=True).split("\n"), ""]
        if len(shown) + len(lines) + len(ending) > _MOST_LINES:
            break
        shown += lines
    return shown + ending


def ranked_list(causes: Sequence[Cause], most: int | None = None, heading: str = "What to fix first:") -> Iterator[str]:
    """One line for each cause."""
    yield style(heading, bold=True)
    for number, cause in enumerate(causes[:most], 1):
        cost = style(f"{wording.cost(cause):<14}", fg="red" if cause.own_use else "yellow")
        yield f"{number:>2}. {cost} {wording.description(cause)}  {style(visible(cause.repeat), dim=True)}".rstrip()
    if most and len(causes) > most:
        yield f"    and {wording.counted(len(causes) - most, 'lesser cause')}, which --verbose lists"


def _in_full(cause: Cause, results: dict[str, Result], detail: Detail) -> Iterator[str]:
    first, *others = (results[name] for name in cause.cases)
    yield explain(first)
    for other in others:
        yield f"\n{explain(other)}" if detail == "all" else f"  {style('also', bold=True)} {other.id}: {other.message}"
    yield ""


def explain(result: Result, is_cut: bool = False) -> str:
    """All that a port's author needs to mend one failure. If it `is_cut`, each long block loses its middle."""
    blocks = {"case": result.about} if result.about else {}
    for name in result.requirements if result.details else ():
        if requirement := requirements().get(name):
            blocks[requirement.heading] = requirement.text
    blocks |= result.details | {"mend the list with" if result.outcome == "xpassed" else "repeat with": result.repeat}
    lines = [
        style(f"{result.outcome.upper()} {result.id}", fg=_COLOURS[result.outcome], bold=True),
        f"  {result.message}",
    ]
    for label, text in blocks.items():
        lines += style(f"  {label}", bold=True), indent(_cut(text) if is_cut and label != SCHEDULE else text, "    ")
    return "\n".join(lines)


def _cut(text: str) -> str:
    lines, kept = text.split("\n"), _MOST_BLOCK_LINES // 2
    if len(lines) <= _MOST_BLOCK_LINES:
        return text
    return "\n".join([*lines[:kept], f"…{len(lines) - 2 * kept} more lines…", *lines[-kept:]])


def _summary(run: Run, is_brief: bool) -> Iterator[str]:
    for notes, colour in (wording.gap_texts(run), "cyan"), (wording.problems(run), "red"):
        yield from (style(note, fg=colour) for note in notes[: _MOST_NOTES if is_brief else None])
        if is_brief and len(notes) > _MOST_NOTES:
            yield f"and {len(notes) - _MOST_NOTES} more, which --verbose lists"
    if listed_wrongly := [result for result in run.cases if result.outcome == "xpassed"]:
        yield f"mend the list with: {listed_wrongly[0].repeat}"
    yield from list(wording.remarks(run))[:_MOST_NOTES]
    if is_brief and (warned := wording.tally(run.cases).get("warned")):
        yield f"{wording.counted(warned, 'case')} broke a SHOULD. -k and --verbose show them."
    for profile, verdict in run.verdicts.items():
        coloured = style(f"{verdict:<11}", fg=_COLOURS[verdict], bold=True)
        yield f"{profile:<11} {coloured} {_tally(run.cases_of(profile))}"
    name = style(f"{visible(run.adapter.name)}: ", bold=True)
    yield f"{name}{_tally(run.cases) or 'no case'} in {run.seconds:.2f} s"


def _tally(results: Sequence[Result]) -> str:
    return ", ".join(style(f"{count} {label}", fg=_COLOURS[label]) for label, count in wording.tally(results).items())
