"""The report of `muster explore`: each finding, what was covered, and with whom the port is safe to share a table."""

import json
import shlex
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from textwrap import fill
from typing import Literal

import msgspec
from click import style

from muster_conformance.catalogue.cases import Case, Fixture, load_cases, write_fixture
from muster_conformance.errors import CaseEnded, SuiteError
from muster_conformance.explore import coverage, plan
from muster_conformance.explore.coverage import Finding
from muster_conformance.explore.drawing import SCHEDULE, draw
from muster_conformance.explore.exploration import Answer, Exploration, Pairing
from muster_conformance.explore.schedules import Role
from muster_conformance.explore.search import Search
from muster_conformance.explore.writers import REFERENCE, Port
from muster_conformance.judging.results import Result
from muster_conformance.profiles.lock.steps.searches import Replay
from muster_conformance.reports import sweeps
from muster_conformance.reports.terminal import explain
from muster_conformance.text import visible

_WAY_OUT = "`muster row add` takes the right lock, and so does `muster row edit FILE -- FILTER` for any other change."


class Partner(msgspec.Struct):
    """`reason` explains an answer that no finding of its own does."""

    name: str
    safe: Answer
    reason: str
    covered: list[str]
    finding: Result | None


class Report(msgspec.Struct, kw_only=True):
    """`--json` writes this as it is. With no search of writers, it has no `partners`."""

    format: Literal[1] = 1
    name: str
    schedules: int = 0
    seconds: float = 0
    mistakes: list[str] = []
    remarks: list[str] = []
    partners: list[Partner] = []
    swept: list[sweeps.Swept] = []


def report_of(exploration: Exploration, out: Path, given: Sequence[str], shard: tuple[int, int]) -> Report:
    """Saves each finding in `out`. `given` are the words that name the port on the command line."""
    partners = [_partner(exploration, pairing, out, given) for pairing in exploration.pairings]
    is_unsafe = any(partner.safe == "no" for partner in partners)
    mistakes = exploration.mistakes if is_unsafe else []
    remarks = list(exploration.remarks)
    if exploration.warning:
        remarks.append("A power cut can lose a row that it has acknowledged (LCK-17, a SHOULD). --strict shows how.")
    if is_unsafe and exploration.port.is_command:
        remarks.append(_WAY_OUT)
    if shard[1] > 1:
        remarks.append(f"This is shard {shard[0]} of {shard[1]}, and its answers hold for what it covered.")
    if any(
        exploration.answer(p) == "yes" and p.unfinished & set(range(plan.USUAL_ROUNDS)) for p in exploration.pairings
    ):
        remarks.append("The time ran out before every start and every trouble had been tried. --seconds gives it more.")
    return Report(
        name=exploration.port.title,
        schedules=exploration.schedules,
        seconds=round(exploration.seconds, 3),
        mistakes=mistakes,
        remarks=remarks,
        partners=partners,
    )


def _partner(exploration: Exploration, pairing: Pairing, out: Path, given: Sequence[str]) -> Partner:
    answer, result = exploration.answer(pairing), None
    if pairing.finding:
        number = exploration.pairings.index(pairing)
        label = {"port": "itself", "reference": "reference", "other": f"other-{number}"}[pairing.role]
        result = _saved(pairing.finding, f"lock/explore/{label}", pairing, out, given)
        reason = ""
    elif answer == "no":
        reason = "a table may have two of its writers, and it is not safe beside itself"
    else:
        reason = exploration.why_incomplete(pairing) or ""
    covered = [] if answer == "no" else list(coverage.describe(pairing.searches))
    return Partner(pairing.title, answer, reason, covered, result)


def _saved(finding: Finding, prefix: str, pairing: Pairing, out: Path, given: Sequence[str]) -> Result:
    """The same finding gets the same name, and another does not overwrite it."""
    rules = list(finding.violation.requirements)
    step = msgspec.json.encode(
        Replay(do="lock.replay", scenario=finding.history.scenario, schedule=finding.schedule, judge=rules)
    )
    about = f"Beside {pairing.title}: {finding.violation.message}."
    case = Case(
        id=f"{prefix}-{sha256(step).hexdigest()[:8]}", requirements=rules, about=about, steps=[json.loads(step)]
    )
    file = out / f"{case.id.replace('/', '-')}.json"
    out.mkdir(parents=True, exist_ok=True)
    write_fixture(file, Fixture(format=1, about="Found by `muster explore`.", cases=[case]))

    result = _result(case.id, finding, pairing.ports)
    if pairing.role == "other":
        words = ["explore", "--replay", str(file), "--with", shlex.join(pairing.ports["other"].command)]
    elif pairing.ports["port"].is_command:
        words = ["explore", "--replay", str(file)]
    else:
        words = ["check", "--strict", "--cases", str(file)]
    result.repeat = visible(shlex.join(["muster", *words, *given]))
    return result


def _result(name: str, finding: Finding, ports: dict[Role, Port]) -> Result:
    drawing = draw(finding.history, finding.violation, {role: port.heading for role, port in ports.items()})
    return Result(
        id=name,
        profile="lock",
        requirements=list(finding.violation.requirements[:1]),
        outcome="failed",
        message=finding.violation.message,
        details={SCHEDULE: drawing},
    )


def replayed(file: Path, port: Port, partners: Sequence[tuple[Role, Port]], timeout: float) -> tuple[list[str], bool]:
    """Plays the findings in a fixture. Gives the lines to print, and whether any of them failed again."""
    ports: dict[Role, Port] = {"port": port, "reference": REFERENCE, **dict(partners)}
    steps = [(case, step) for case in load_cases([file]) for step in case.program if isinstance(step, Replay)]
    if not steps:
        raise SuiteError(f"{file} has no finding of `muster explore`; `muster check --cases` runs other fixtures")
    lines, has_failed = [], False
    with Search(ports, timeout) as search:
        for case, step in steps:
            if not ports.keys() >= set(step.scenario.writers):
                raise SuiteError(f"{case.id} was found beside another port; name its adapter with --with")
            try:
                finding = search.replay(step.scenario, step.schedule, step.judge)
            except CaseEnded as ended:
                raise SuiteError("\n".join([f"cannot replay {case.id}: {ended}", *ended.details.values()])) from None
            has_failed |= finding is not None
            lines.append(
                explain(_result(case.id, finding, ports), is_cut=True) if finding else f"{case.id} no longer fails"
            )
    return lines, has_failed


def lines_of(report: Report) -> Iterator[str]:
    for partner in report.partners:
        if partner.finding:
            yield style(f"Beside {partner.name}:", bold=True)
            yield explain(partner.finding, is_cut=True)
            yield ""
        elif partner.safe == "no":
            yield from (style(f"Beside {partner.name}: ", bold=True) + f"{partner.reason}.", "")
        elif partner.covered:
            yield style(f"Beside {partner.name}, nothing went wrong in:", bold=True)
            yield from (fill(line, 120, initial_indent="  ", subsequent_indent="      ") for line in partner.covered)
            yield ""
    for note in report.mistakes + report.remarks:
        yield fill(note, 120)
    yield f"{report.name}: {report.schedules:,} schedules in {report.seconds:.1f} s"
    reasons = {partner.reason: None for partner in report.partners if partner.safe == "incomplete"}
    yield from (style(f"not judged: {visible(reason)}", fg="cyan") for reason in reasons)
    for partner in report.partners:
        answer = style(partner.safe, fg=sweeps.COLOURS[partner.safe], bold=True)
        yield f"safe to share a table with {partner.name}: {answer}"


def json_of(report: Report) -> bytes:
    return json.dumps(msgspec.to_builtins(report)).encode() + b"\n"


def html_of(report: Report) -> bytes:
    from muster_conformance.reports.html import render  # only now, as jinja2 is slow to load

    return render("exploration.html", report=report)
