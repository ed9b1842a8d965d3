"""Golden cases: their expectations are recorded from the reference, so that any drift shows."""

import difflib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from muster_conformance.catalogue.cases import Case, Fixture, expand
from muster_conformance.errors import CaseEnded, SuiteError
from muster_conformance.judging.judge import Judge
from muster_conformance.scenes.templates import literal


def rerecord(fixture: Fixture, judge: Judge) -> Fixture:
    """The fixture with what the reference does now in each `expect` of a golden case. Nothing else changes."""
    cases = [_recorded(fixture, case, judge) if case.golden else case for case in fixture.cases]
    return msgspec.structs.replace(fixture, cases=cases)


def _recorded(fixture: Fixture, case: Case, judge: Judge) -> Case:
    first = len(fixture.setup)
    seen = {index: step["expect"] for index, step in enumerate(case.steps, first) if "expect" in step}
    [whole] = expand(fixture, case)
    try:
        judge.play(whole, recording=seen)
    except CaseEnded as ending:
        raise SuiteError(f"{case.id} cannot be recorded, as a step with no `expect` fails: {ending}") from None
    steps = [step | {"expect": seen[index]} if index in seen else step for index, step in enumerate(case.steps, first)]
    return msgspec.structs.replace(case, steps=steps)


def drift(file: Path, stored: Fixture, current: Fixture) -> Iterator[str]:
    """A unified diff for each expectation that has changed."""
    for old, new in zip(stored.cases, current.cases, strict=True):
        for number, (before, after) in enumerate(zip(old.steps, new.steps, strict=True), 1):
            if before != after:
                place = f"{file}: {old.id}, step {number} ({before['do']})"
                yield from difflib.unified_diff(_lines(before), _lines(after), place, "the reference now", lineterm="")


def _lines(step: dict[str, Any]) -> list[str]:
    expected = step["expect"]
    return (expected if isinstance(expected, str) else json.dumps(expected, indent=1, ensure_ascii=False)).split("\n")


def from_table(file: Path) -> Fixture:
    """Golden cases for a user's own table. They ask only what the spec fixes, so any correct port passes."""
    from muster_conformance.fuzz.corpus import read_sample
    from muster_conformance.fuzz.model import as_fixture
    from muster_conformance.profiles.registry.fuzz.reading import Reading

    data = read_sample(file).to_bytes()
    reading = Reading(data)
    groups: dict[str, Case] = {}
    for check in reading.checks():
        assert check.rule
        if reading.has_optional_lines and check.step.do == "registry.read":
            continue  # the reference's own listing is only one of those allowed
        cited = [check.rule, *sorted(set(check.features) - {check.rule})]
        name = f"registry/golden/{re.sub('[^A-Za-z0-9_.-]', '_', file.stem)}/{check.rule}"
        empty = Case(id=name, requirements=cited, needs=list(check.needs), golden=True, steps=[])
        case = groups.setdefault(check.rule, empty)
        case.requirements = list(dict.fromkeys(case.requirements + cited))
        case.steps.append(as_fixture(check.step))
    setup = [{"do": "write", "files": {"registry.tsv": literal(data)}}]
    return Fixture(format=1, about=f"Recorded from {file.name}.", setup=setup, cases=list(groups.values()))
