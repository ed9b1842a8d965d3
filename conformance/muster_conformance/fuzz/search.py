"""Plays drawn examples against one adapter, and shrinks one that fails."""

import json
import time
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from random import Random
from typing import NamedTuple

from muster_conformance import profiles
from muster_conformance.catalogue.cases import Case
from muster_conformance.catalogue.requirements import is_advisory, requirements
from muster_conformance.errors import AdapterHung, Allowed, CaseEnded, Skip
from muster_conformance.fuzz.draw import Choices, Draw
from muster_conformance.fuzz.model import Check, Model, Setting, as_fixture
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import Result

_SHRINKING_SECONDS = 8
# Hundreds of full timeouts would take all day. What is found in haste is confirmed with full patience.
_TIMEOUT_WHILE_SHRINKING_A_HANG = 0.3


class Finding(NamedTuple):
    """An example that failed, cut off at the failing step. `cause` has the requirements that tell it from others."""

    choices: Choices
    case: Case
    result: Result
    cause: frozenset[str]
    is_hang: bool

    @property
    def size(self) -> tuple[bool, int, int, int]:
        """Smaller is better. A broken MUST is never traded for a mere warning."""
        length = len(json.dumps([self.case.table, self.case.steps]))
        return is_advisory(self.case.requirements), len(self.case.requirements), length, self.choices.size


class Trial(NamedTuple):
    """How one example of the named model went. It was not judged if it had no step left, or was skipped."""

    name: str
    is_judged: bool
    finding: Finding | None = None


class Search:
    """`causes` are those of the findings so far. Steps that would only show one of them again are left out."""

    def __init__(self, judge: Judge, chosen: Sequence[str], corpus: list[bytes]) -> None:
        self.judge = judge
        self.causes: list[frozenset[str]] = []
        self._setting = Setting(judge.greeting, corpus)
        self._models: dict[str, type[Model]] = {
            f"{profile}/fuzz/{model.__name__.lower()}": model
            for profile in chosen
            if (module := profiles.load(profile, "fuzz"))
            for model in module.MODELS
            if all(map(judge.greeting.declares, model.needs))
        }

    def trials(self, seed: str) -> Iterator[Trial]:
        """Tries new examples for ever, and gives each model its share of the time, its findings' shrinking included."""
        spent = dict.fromkeys(self._models, 0.0)
        randoms = {name: Random(f"{seed} {name}") for name in self._models}
        while spent:
            name, began = min(spent, key=spent.__getitem__), time.monotonic()
            yield self._play(name, *self._write(name, randoms[name]))
            spent[name] += (time.monotonic() - began) / self._models[name].share

    def is_known(self, leaned_on: set[str | None] | frozenset[str]) -> bool:
        return any(cause <= leaned_on for cause in self.causes)

    def shrink(self, finding: Finding) -> Generator[Finding, None, None]:
        """Yields ever smaller findings, until no simpler choices fail or the time is up."""
        name, deadline = finding.case.id, time.monotonic() + _SHRINKING_SECONDS
        launcher, timeout = self.judge.launcher, self.judge.launcher.timeout
        outcomes: dict[str, Finding | None] = {}  # many choices write the same example
        if finding.is_hang:
            launcher.timeout = min(timeout, _TIMEOUT_WHILE_SHRINKING_A_HANG)
        try:
            # After a success, the candidates that were passed over before it wait until the next round.
            resume_at = 0
            while True:
                for at, simpler in islice(enumerate(finding.choices.simpler()), resume_at, None):
                    if time.monotonic() > deadline:
                        return
                    choices, table, checks = self._write(name, simpler)
                    if (key := repr([table, checks])) not in outcomes:
                        outcomes[key] = self._play(name, choices, table, checks).finding
                    if (found := outcomes[key]) and (found := found._replace(choices=choices)).size < finding.size:
                        finding, resume_at = found, at
                        yield finding
                        break
                else:
                    if resume_at == 0:
                        return
                    resume_at = 0
        finally:
            launcher.timeout = timeout

    def _write(self, name: str, source: Random | Choices) -> tuple[Choices, str | None, list[Check]]:
        """Has the model write an example, and keeps the steps that this adapter can run and that may show more."""
        model, draw, checks = self._models[name](self._setting), Draw(source), []
        model.run(draw)
        for check in model.checks:
            if all(map(model.has, check.needs)) and not self.is_known({check.rule, *check.features}):
                checks.append(check)
            elif not model.independent:
                break
        return draw.made, model.table, checks

    def _play(self, name: str, choices: Choices, table: str | None, checks: list[Check]) -> Trial:
        model = self._models[name]
        if not checks:
            return Trial(name, is_judged=False)
        # Only a failure is worth writing out as a fixture.
        case = Case(id=name, requirements=[model.rule], table=table, steps=[])
        case.program = [check.step for check in checks]
        try:
            self.judge.play(case)
        except Skip:
            return Trial(name, is_judged=False)
        except Allowed:
            pass
        except CaseEnded as ending:
            *before, failed = checks[: max(0, ending.step) + 1]
            rule = ending.requirement or failed.rule or model.rule
            features = sorted(set(failed.features) - {rule}, key=list(requirements()).index)
            if not self.is_known({rule, *features}):
                kept = [check for check in before if not (model.independent and check.rule)] + [failed]
                case.requirements = [*features, rule]
                case.needs = sorted({*model.needs, *(need for check in kept for need in check.needs)})
                case.steps = [as_fixture(check.step) for check in kept]
                result, cause = self.judge.result(case, ending), frozenset(features or [rule])
                del case.program
                return Trial(name, True, Finding(choices, case, result, cause, isinstance(ending, AdapterHung)))
        return Trial(name, is_judged=True)
