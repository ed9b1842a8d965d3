"""One run of the fuzzer: it searches for some time, and reports each new finding once it is shrunk and confirmed."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from typing import NamedTuple

import msgspec

from muster_conformance import profiles
from muster_conformance.adapters.launcher import REFERENCE_ADAPTER, Launcher
from muster_conformance.catalogue.capabilities import obstacles
from muster_conformance.catalogue.cases import Case
from muster_conformance.errors import Skip, SuiteError
from muster_conformance.fuzz import jobs
from muster_conformance.fuzz.search import Finding, Search
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import Result


class Report(NamedTuple):
    """A finding. It `is_ours` if the reference fails it too, and `result` is then the reference's."""

    case: Case
    result: Result
    is_ours: bool


class Fuzzer:
    """`examples` counts those judged, by profile. `only` names profiles; by default, all that are declared."""

    def __init__(self, judge: Judge, only: Sequence[str], corpus: list[bytes], strict: bool) -> None:
        for obstacle in obstacles(judge.greeting, only):
            raise SuiteError(obstacle)
        chosen = [name for name in profiles.NAMES if name in (only or judge.greeting.profiles)]
        self.examples = Counter(dict.fromkeys(chosen, 0))
        self._judge = judge
        self._corpus = corpus
        self._strict = strict
        self._search = Search(judge, chosen, corpus)
        self._errors: set[tuple[str, str]] = set()

    def run(
        self, seconds: float, seed: int, job_count: int, show: Callable[[str], None], report: Callable[[Report], bool]
    ) -> None:
        """Searches until the time is up, or `report` returns False. `show` is told what is being done."""
        deadline = time.monotonic() + seconds
        with ExitStack() as stack:
            others = [stack.enter_context(jobs.job(self._another_search, f"{seed} {n}")) for n in range(1, job_count)]
            for own in self._search.trials(f"{seed} 0"):
                for trial in chain([own], *(jobs.trials_of(other, self._search.causes) for other in others)):
                    self.examples[trial.name.partition("/")[0]] += trial.is_judged
                    show(trial.name)
                    if trial.finding and not self._search.is_known(trial.finding.cause):
                        show(f"shrinking in {trial.name}")
                        if not self._pursue(trial.finding, report):
                            return
                    if time.monotonic() > deadline:
                        return

    @contextmanager
    def _another_search(self) -> Iterator[Search]:
        first = self._judge.launcher
        with Launcher(first.command, first.timeout) as launcher, Judge(launcher, self._strict) as judge:
            yield Search(judge, list(self.examples), self._corpus)

    def _pursue(self, first: Finding, report: Callable[[Report], bool]) -> bool:
        """Shrinks a finding and reports it, and returns whether to go on. An interrupt reports the smallest so far."""
        found = [first]
        try:
            with closing(self._search.shrink(first)) as smaller:
                found.extend(smaller)
        finally:
            confirmed = self._confirmed(first, found[-1])
            goes_on = self._is_repeated_error(confirmed.result) or report(confirmed)
        return goes_on

    def _confirmed(self, first: Finding, smallest: Finding) -> Report:
        """Plays the smallest finding as it will be saved, and then on the reference. A race may not fail again."""
        result, ending = self._judge.judge(smallest.case)
        finding = first if ending is None or isinstance(ending, Skip) else smallest._replace(result=result)
        self._search.causes.append(finding.cause)
        digest = hashlib.sha256(json.dumps([finding.case.table, finding.case.steps]).encode()).hexdigest()[:8]
        case = msgspec.structs.replace(finding.case, id=f"{finding.case.id}-{digest}")
        with Launcher(REFERENCE_ADAPTER) as launcher, Judge(launcher, strict=True) as reference:
            result, _ = reference.judge(case)
        if result.outcome in ("passed", "skipped"):
            return Report(case, msgspec.structs.replace(finding.result, id=case.id), is_ours=False)
        return Report(case, result, is_ours=True)

    def _is_repeated_error(self, result: Result) -> bool:
        """A port that throws the same error again, whatever the input, has only one fault to mend."""
        error = result.message, result.details.get("error", "")
        is_repeated = "error" in result.details and error in self._errors
        self._errors.add(error)
        return is_repeated
