"""The part of the report of `muster explore` that tells of one profile's sweep."""

import shlex
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Literal

import msgspec
from click import style

from muster_conformance.catalogue.cases import Case, Fixture, write_fixture
from muster_conformance.judging.results import Result
from muster_conformance.reports.terminal import explain
from muster_conformance.reports.wording import counted
from muster_conformance.sweeps.exploration import MOST_FINDINGS, Coverage
from muster_conformance.sweeps.points import Trouble
from muster_conformance.sweeps.steps import as_step
from muster_conformance.sweeps.sweep import Finding
from muster_conformance.text import visible

Answer = Literal["yes", "no", "incomplete"]

COLOURS = {"yes": "green", "no": "red", "incomplete": "yellow"}
_MOST_LISTED = 5


class Swept(msgspec.Struct, kw_only=True):
    """`plays` counts those in which a trouble struck, by trouble. `reason` says why the answer is incomplete."""

    profile: str
    keeps_its_promises: Answer
    reason: str
    seconds: float
    plays: dict[Trouble, int]
    covered: str
    remarks: list[str]
    findings: list[Result]


def swept_of(profile: str, coverage: Coverage, seconds: float, out: Path, given: Sequence[str]) -> Swept:
    """Saves each finding in `out`. `given` are the words that name the port on the command line."""
    reason = "" if coverage.findings else _why_incomplete(coverage)
    return Swept(
        profile=profile,
        keeps_its_promises="no" if coverage.findings else "incomplete" if reason else "yes",
        reason=visible(reason),
        seconds=round(seconds, 3),
        plays=dict(coverage.tally.plays),
        covered=_covered(coverage),
        remarks=[visible(remark) for remark in _remarks(coverage)],
        findings=[_saved(finding, out, given) for finding in coverage.findings],
    )


def _why_incomplete(coverage: Coverage) -> str:
    if coverage.obstacle:
        return coverage.obstacle
    if coverage.unswept:
        return f"{counted(len(coverage.unswept), 'case')} could not be swept"
    if coverage.swept["few"] < coverage.sweepable:
        return "the time ran out before each case had been swept once; --seconds gives it more"
    return "" if coverage.tally.plays else "the port made no call at which a trouble could strike"


def _covered(coverage: Coverage) -> str:
    swept = coverage.swept
    depths = [f"{swept['few']:,} at their main points", f"{swept['unlike']:,} at all that are unlike"]
    return f"Of {counted(coverage.sweepable, 'case')}, {', '.join(depths)}, and {swept['all']:,} at every point."


def _remarks(coverage: Coverage) -> Iterator[str]:
    unsteady = [f"This did not happen again, and so is no finding: {each}" for each in coverage.tally.unsteady]
    for notes in [f"Not swept: {why}" for why in coverage.unswept.values()], unsteady:
        yield from notes[:_MOST_LISTED]
        if len(notes) > _MOST_LISTED:
            yield f"There are {len(notes) - _MOST_LISTED} more of those."
    if len(coverage.findings) >= MOST_FINDINGS:
        yield "The sweep ended early, since there is enough to mend."


def _saved(finding: Finding, out: Path, given: Sequence[str]) -> Result:
    """The same finding gets the same name, and another does not overwrite it."""
    swept, step = finding.case, as_step(finding.case, finding.fault)
    name = f"{swept.profile}/explore/{sha256(msgspec.json.encode(step)).hexdigest()[:8]}"
    about = visible(f"In {swept.id}, {finding}.")
    case = Case(id=name, requirements=[finding.requirement], needs=swept.needs, about=about, steps=[step])
    file = out / f"{name.replace('/', '-')}.json"
    out.mkdir(parents=True, exist_ok=True)
    write_fixture(file, Fixture(format=1, about="Found by `muster explore`.", cases=[case]))
    return Result(
        id=name,
        profile=swept.profile,
        requirements=case.requirements,
        outcome="failed",
        message=visible(str(finding)),
        details=finding.as_ending().details,
        repeat=visible(shlex.join(["muster", "check", "--strict", "--cases", str(file), *given])),
    )


def lines_of(swept: Swept) -> Iterator[str]:
    for finding in swept.findings:
        yield from (explain(finding, is_cut=True), "")
    troubles = ", ".join(f"{count:,} {trouble}" for trouble, count in swept.plays.items())
    plays = f"{sum(swept.plays.values()):,} plays in {swept.seconds:.1f} s"
    yield style(f"The sweep of the {swept.profile}: ", bold=True) + (f"{plays} ({troubles})" if troubles else plays)
    yield from (f"  {note}" for note in (swept.covered, *swept.remarks))
    if swept.reason:
        yield style(f"not judged: {swept.reason}", fg="cyan")
    answer = style(swept.keeps_its_promises, fg=COLOURS[swept.keeps_its_promises], bold=True)
    yield f"the {swept.profile} keeps its promises through trouble: {answer}"
