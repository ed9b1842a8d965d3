"""The sentences that every report shares, so that all of them say the same."""

from collections import Counter
from collections.abc import Iterable, Iterator

from muster_conformance.catalogue.capabilities import unknown_names
from muster_conformance.catalogue.cases import FROM_A_PORT
from muster_conformance.judging.results import Cause, Result, Run
from muster_conformance.judging.verdicts import Gap, gaps_of, leaves_a_gap
from muster_conformance.text import visible

LABELS = "passed", "failed", "error", "xpassed", "warned", "xfailed", "skipped", "not applicable"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def tally(results: Iterable[Result]) -> dict[str, int]:
    counts = Counter(result.label for result in results)
    return {label: counts[label] for label in LABELS if counts[label]}


def tally_text(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {label}" for label, count in counts.items())


def cost(cause: Cause) -> str:
    return cause.harm or "adapter"


def description(cause: Cause) -> str:
    """What goes wrong, when, and on what evidence."""
    facts = [cause.requirement, counted(len(cause.cases), "case")]
    if not cause.own_use:
        facts.append("only beside a hand edit or another writer")
    text = f"{cause.symptom.rstrip('.')} ({', '.join(filter(None, facts))})."
    if cause.slip:
        lead = "It may be the adapter's slip" if cause.harm else "Look at the adapter"
        text += f" {lead}: {cause.slip.rstrip('.')}."
    return visible(text)


def gap_text(gap: Gap) -> str:
    lead = "not judged" if gap.is_binding else "not judged, though no verdict rests on it"
    return f"{lead}: {', '.join(gap.requirements)} ({counted(gap.cases, 'case')}). {_sentence(gap.reason)}"


def _sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."


def gap_texts(run: Run) -> list[str]:
    return [] if run.obstacles else [gap_text(gap) for gap in gaps_of(run.cases, run.strict)]


def problems(run: Run) -> list[str]:
    """What fails the run though no verdict shows it, such as a list of known failures that is out of date."""
    listed_wrongly = [f"{result.id} {result.message}" for result in run.cases if result.outcome == "xpassed"]
    return [visible(problem) for problem in listed_wrongly + run.problems]


def notes(run: Run) -> list[str]:
    """All that is said of a run beside its verdicts and causes."""
    return [*run.obstacles, *problems(run), *gap_texts(run), *remarks(run)]


def remarks(run: Run) -> Iterator[str]:
    """What a reader has to know so as not to take a verdict, or the exit status, for more than it is."""
    if run.spec:
        claims_another = run.adapter.spec not in (None, run.spec)
        claim = f", though the port claims {visible(str(run.adapter.spec))}" if claims_another else ""
        yield f"The verdicts are by version {run.spec} of the spec{claim}."
    if not run.whole:
        yield "The verdicts hold for the selected cases only."
    if recorded := sum(FROM_A_PORT in result.id for result in run.cases):
        yield f"Goldens from a port ({counted(recorded, 'case')}) show its drift, and not that it conforms."
    for name in unknown_names(run.adapter) if not run.obstacles else ():
        yield f"The adapter declares {visible(repr(name))}, which the spec does not know."
    if any(result.excused in ("failed", "error") for result in run.cases):
        yield "The failures in the list of known failures do not fail the run."
    gaps = [result for result in run.cases if leaves_a_gap(result, run.strict)]
    if run.obstacles or not gaps:
        return
    if all(result.excused for result in gaps):
        yield "What was not judged is accepted, and does not fail the run."
    else:
        yield "To accept what was not judged, use --allow-incomplete, or record it with --write-known-failures."
