"""Arranges one or more runs side by side, by profile and requirement."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from muster_conformance.catalogue.requirements import requirements
from muster_conformance.errors import SuiteError
from muster_conformance.judging.results import OUTCOMES, Outcome, Result, Run

# One case's result in each run, or None where a run did not have it.
Line = list[Result | None]


def read_run(file: Path) -> Run:
    try:
        return msgspec.convert(json.loads(file.read_bytes()), Run)
    except (ValueError, RecursionError) as error:
        raise SuiteError(f"{file}: not written by `muster check --json`: {error}") from None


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
        order = {name: place for place, name in enumerate(requirements())}
        return dict(sorted(self._by_requirement[profile].items(), key=lambda item: order.get(item[0], len(order))))

    def cases_of(self, profile: str) -> list[str]:
        return list(dict.fromkeys(name for names in self._by_requirement[profile].values() for name in names))

    def tallies(self, names: Iterable[str]) -> list[dict[Outcome, int]]:
        """For each run, how many of these cases had each outcome."""
        columns = zip(*(self.cases[name] for name in names), strict=True)
        counts = [Counter(result.outcome for result in column if result) for column in columns]
        return [{outcome: count[outcome] for outcome in OUTCOMES if count[outcome]} for count in counts]

    def disagreements(self) -> dict[str, Line]:
        """The cases that some runs pass and others do not. A skipped case is no evidence either way."""
        return {name: line for name, line in self.cases.items() if len(_verdicts(line)) > 1}


def _verdicts(line: Line) -> set[bool]:
    return {result.outcome in ("passed", "xpassed") for result in line if result and result.outcome != "skipped"}
