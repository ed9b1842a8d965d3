"""Arranges one or more runs side by side, by profile and requirement."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from muster_conformance.adapters import integers
from muster_conformance.catalogue.requirements import in_spec_order
from muster_conformance.errors import SuiteError
from muster_conformance.judging.diagnosis import diagnose
from muster_conformance.judging.results import Result, Run
from muster_conformance.judging.verdicts import verdicts_of
from muster_conformance.reports.wording import tally

# One case's result in each run, or None where a run did not have it.
Line = list[Result | None]


def read_run(file: Path) -> Run:
    try:
        run = integers.convert(json.loads(file.read_bytes()), Run)
    except (ValueError, RecursionError) as error:
        raise SuiteError(f"{file}: not written by `muster check --json`: {error}") from None
    if not run.verdicts:  # they are optional in format 1, and follow from the results
        run.verdicts = verdicts_of([case for case in run.cases if case.profile in run.adapter.profiles], run.strict)
        run.causes = diagnose(run.cases)
    return run


class Comparison:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.cases: dict[str, Line] = {}
        self._by_requirement: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for column, run in enumerate(runs):
            for result in run.cases:
                if result.id not in self.cases:
                    self.cases[result.id] = [None] * len(runs)
                    for name in result.requirements:
                        self._by_requirement[result.profile][name].append(result.id)
                self.cases[result.id][column] = result

    @property
    def profiles(self) -> list[str]:
        return list(self._by_requirement)

    def requirements_of(self, profile: str) -> dict[str, list[str]]:
        """The ids of each requirement's cases, in the order of the spec."""
        return {name: self._by_requirement[profile][name] for name in in_spec_order(self._by_requirement[profile])}

    def cases_of(self, profile: str) -> list[str]:
        return list(dict.fromkeys(name for names in self._by_requirement[profile].values() for name in names))

    def tallies(self, names: Iterable[str]) -> list[dict[str, int]]:
        """For each run, how many of these cases had each outcome."""
        columns = zip(*(self.cases[name] for name in names), strict=True)
        return [tally(result for result in column if result) for column in columns]

    def disagreements(self) -> dict[str, Line]:
        """The cases that some runs pass and others do not. A skipped case is no evidence either way."""
        return {name: line for name, line in self.cases.items() if len(_passes(line)) > 1}


def _passes(line: Line) -> set[bool]:
    return {result.outcome in ("passed", "xpassed") for result in line if result and result.outcome != "skipped"}
