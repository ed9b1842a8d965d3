"""Plays generated cases against an adapter, shrinks each failure, and goes on to look for different ones."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from muster_conformance import profiles
from muster_conformance.catalogue.cases import Case
from muster_conformance.catalogue.requirements import requirements
from muster_conformance.errors import AdapterHung, Allowed, CaseEnded, Skip, SuiteError
from muster_conformance.fuzz.drawing import Enough, explore
from muster_conformance.fuzz.targets import Check, Example, Setting, Target
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import Result

# Hundreds of full timeouts would take all day. What is found in haste is confirmed with full patience.
_TIMEOUT_WHILE_SHRINKING_A_HANG = 0.3


class Finding(NamedTuple):
    """`cause` is the set of requirements by which it is told from other findings."""

    example: Example
    case: Case
    ending: CaseEnded
    cause: frozenset[str]

    @property
    def size(self) -> tuple[bool, int, int]:
        """Smaller is better. A broken MUST is never traded for a mere warning."""
        return self.case.is_advisory, len(self.case.requirements), len(json.dumps([self.case.table, self.case.steps]))


class Search:
    def __init__(self, judge: Judge, only: Sequence[str], corpus: list[bytes], seed: int) -> None:
        self.examples = 0
        self.activity = ""
        self._judge = judge
        self._seed = seed
        self._setting = Setting(judge.greeting, corpus)
        self._causes: list[frozenset[str]] = []
        self._errors: set[tuple[str, str]] = set()
        self._targets: dict[str, Target] = {
            f"{profile}/fuzz/{target.name}": target
            for profile in judge.greeting.profiles
            if (not only or profile in only) and (module := profiles.load(profile, "fuzz"))
            for target in module.targets(self._setting)
        }
        if not self._targets:
            raise SuiteError("nothing to fuzz: the adapter declares none of the chosen profiles that has a fuzzer")

    def run(self, seconds: float, on_example: Callable[[], None], on_finding: Callable[[Case, Result], bool]) -> None:
        """Gives each target its share of the time. `on_finding` returns whether to go on."""
        deadline, timeout = time.monotonic() + seconds, self._judge.launcher.timeout
        spent, batches = dict.fromkeys(self._targets, 0.0), dict.fromkeys(self._targets, 0)
        goes_on = True
        while goes_on and (began := time.monotonic()) < deadline:
            name = min(spent, key=spent.__getitem__)
            found: list[Finding] = []
            try:
                self._batch(name, f"{self._seed} {name} {batches[name]}", deadline, found, on_example)
            finally:  # so an interrupt keeps the smallest failure so far
                self._judge.launcher.timeout = timeout
                if found and self._is_new(confirmed := self._confirmed(found)):
                    goes_on = on_finding(*confirmed)
            spent[name] += (time.monotonic() - began) / self._targets[name].share
            batches[name] += 1

    def _batch(
        self, name: str, key: str, deadline: float, found: list[Finding], on_example: Callable[[], None]
    ) -> None:
        """Tries one batch. If an example fails, `found` gains that failure and ever smaller ones."""
        target, launcher = self._targets[name], self._judge.launcher

        def fails(example: Example) -> bool:
            nonlocal deadline
            if time.monotonic() > deadline:
                raise Enough
            self.examples += not found
            self.activity = f"shrinking in {name}" if found else name
            on_example()
            finding = self._attempt(name, example)
            if finding and not found:
                deadline = time.monotonic() + target.shrink_seconds
                if isinstance(finding.ending, AdapterHung):
                    launcher.timeout = min(launcher.timeout, _TIMEOUT_WHILE_SHRINKING_A_HANG)
            if finding and (not found or finding.size < found[-1].size):
                found.append(finding)
            return finding is not None and finding.case.is_advisory == found[-1].case.is_advisory

        explore(target.examples, fails, target.batch, key)

        # Hypothesis shrinks its own choices. The target knows what else could go.
        deadline, tried = time.monotonic() + target.shrink_seconds, 0
        with suppress(Enough):
            while tried < len(found):
                tried = len(found)
                any(fails(simpler) and len(found) > tried for simpler in found[-1].example.simpler())

    def _attempt(self, name: str, example: Example) -> Finding | None:
        target = self._targets[name]
        checks: list[Check] = []
        for check in example.checks:
            if not self._is_known({check.rule, *check.features}) and all(map(self._setting.has, check.needs)):
                checks.append(check)
            elif not target.independent:
                break
        try:
            self._judge.play(_case(name, example, checks, [target.rule]))
        except (Allowed, Skip):
            return None
        except CaseEnded as ending:
            *before, failed = checks[: ending.step + 1] or [Check({"do": "settle"})]
            rule = ending.requirement or failed.rule or target.rule
            features = sorted(set(failed.features) - {rule}, key=list(requirements()).index)
            if not self._is_known({rule, *features}):
                kept = [check for check in before if not (target.independent and check.rule)]
                case = _case(name, example, [*kept, failed], [*features, rule])
                return Finding(example, case, ending, frozenset(features or [rule]))
        return None

    def _is_known(self, leaned_on: set[str | None]) -> bool:
        return any(cause <= leaned_on for cause in self._causes)

    def _is_new(self, confirmed: tuple[Case, Result]) -> bool:
        """A port that throws the same error again, whatever the input, has only one fault to mend."""
        result = confirmed[1]
        error = result.message, result.details.get("error", "")
        is_new = "error" not in result.details or error not in self._errors
        self._errors.add(error)
        return is_new

    def _confirmed(self, found: list[Finding]) -> tuple[Case, Result]:
        """The smallest failure, as it will be saved. If that one does not repeat, the first."""
        finding = found[-1]
        _, ending = self._judge.judge(finding.case)
        if ending is None:
            finding, ending = found[0], found[0].ending
        self._causes.append(finding.cause)
        digest = hashlib.sha256(json.dumps([finding.case.table, finding.case.steps]).encode()).hexdigest()[:8]
        case = msgspec.structs.replace(finding.case, id=f"{finding.case.id}-{digest}")
        return case, self._judge.result(case, ending)


def _case(name: str, example: Example, checks: list[Check], cited: list[str]) -> Case:
    needs = sorted({need for check in checks for need in check.needs})
    return Case(id=name, requirements=cited, needs=needs, table=example.table, steps=[check.step for check in checks])
