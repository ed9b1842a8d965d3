"""Golden cases: their expectations are recorded from the reference, or from a port, so that any drift shows."""

import difflib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from muster_conformance.catalogue.cases import Case, Fixture, expand
from muster_conformance.errors import CaseEnded, Mismatch, NotApplicable
from muster_conformance.judging.judge import Judge
from muster_conformance.scenes.variables import TABLE


def rerecord(fixture: Fixture, judge: Judge) -> tuple[Fixture, dict[str, CaseEnded]]:
    """Gives the fixture with what is seen now in each `expect` of a golden case. Nothing else changes.

    It also gives, by their ids, how the cases ended that failed at a step with no `expect`. Those stay as they are.
    """
    cases, endings = [], {}
    for case in fixture.cases:
        try:
            cases.append(_recorded(fixture, case, judge) if case.golden else case)
        except CaseEnded as ending:
            cases.append(case)
            endings[case.id] = ending
    return msgspec.structs.replace(fixture, cases=cases), endings


def _recorded(fixture: Fixture, case: Case, judge: Judge) -> Case:
    first = len(fixture.setup)
    seen = {index: step["expect"] for index, step in enumerate(case.steps, first) if "expect" in step}
    [whole] = expand(fixture, case)
    judge.play(whole, recording=seen)
    steps = [step | {"expect": seen[index]} if index in seen else step for index, step in enumerate(case.steps, first)]
    return msgspec.structs.replace(case, steps=steps)


def from_port(by_spec: Fixture, judge: Judge) -> tuple[Fixture, list[str]]:
    """Puts a port's own answers in place of the spec's, and notes where they differ and what is left out.

    What a write has to keep is never recorded, so a port that loses data fails even its own goldens.
    """
    recorded, endings = rerecord(by_spec, judge)
    cases: list[Case] = []
    notes: list[str] = []
    for wanted, case in zip(by_spec.cases, recorded.cases, strict=True):
        ending = endings.get(case.id)
        if ending is None:
            cases.append(_with_saved_bytes(recorded, case, judge, notes))
            if case != wanted:
                notes.append(f"{case.id} is recorded as the port answers, which is not as the spec says")
        elif isinstance(ending, Mismatch):
            cases.append(case)
            notes.append(f"{case.id} is kept as the spec has it, and the port does not pass it: {ending}")
        else:
            why = "does not apply" if isinstance(ending, NotApplicable) else "cannot be recorded"
            notes.append(f"{case.id} is left out, as it {why}: {ending}")
    return msgspec.structs.replace(recorded, cases=cases), list(dict.fromkeys(notes))


def _with_saved_bytes(fixture: Fixture, case: Case, judge: Judge, notes: list[str]) -> Case:
    """Adds the table's very bytes to a case that changes a copy of its own, if a new process writes the same."""
    if TABLE not in case.steps[0].get("files", ()) or case.steps[-1]["do"] != "registry.table":
        return case
    if judge.greeting.declares("pid") and judge.greeting.declares("clock"):
        steps = [*case.steps, {"do": "file", "expect": ""}]
        with Judge(judge.launcher) as another:
            first = _recorded(fixture, msgspec.structs.replace(case, steps=steps), judge)
            if _recorded(fixture, first, another) == first:
                return first
    notes.append("the very bytes that the port writes are left out, as they depend on its process or on the time")
    return case


def drift(file: Path, stored: Fixture, current: Fixture) -> Iterator[str]:
    """A unified diff for each expectation that has changed."""
    now = "the port now" if stored.port else "the reference now"
    for old, new in zip(stored.cases, current.cases, strict=True):
        for number, (before, after) in enumerate(zip(old.steps, new.steps, strict=True), 1):
            if before != after:
                place = f"{file}: {old.id}, step {number} ({before['do']})"
                yield from difflib.unified_diff(_lines(before), _lines(after), place, now, lineterm="")


def _lines(step: dict[str, Any]) -> list[str]:
    expected = step["expect"]
    return (expected if isinstance(expected, str) else json.dumps(expected, indent=1, ensure_ascii=False)).split("\n")
