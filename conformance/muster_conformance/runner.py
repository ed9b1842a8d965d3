"""Shares a list of cases among judges, and ends a run that cannot go on."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from muster_conformance.cases import Case
from muster_conformance.errors import AdapterBroke, AdapterHung, CaseEnded, Skip
from muster_conformance.judge import Judge, why_skipped
from muster_conformance.launcher import DEFAULT_TIMEOUT, Launcher
from muster_conformance.results import Result, Run

_HANGS_IN_A_ROW = 3
_PATIENCE_IN_TIMEOUTS = 4


class _Breaker:
    """Notices an op that always hangs, and an adapter that no longer gets through any case."""

    def __init__(self, timeout: float) -> None:
        self.gave_up: str | None = None
        self._patience = _PATIENCE_IN_TIMEOUTS * timeout
        self._worked_at = time.monotonic()
        self._broken = 0
        self._hangs: Counter[str] = Counter()

    def objection(self, case: Case) -> str | None:
        for step in case.program if self._hangs else ():
            if self._hangs[step.do] >= _HANGS_IN_A_ROW:
                return f"the adapter hung on {step.do} {_HANGS_IN_A_ROW} times in a row"
        return self.gave_up

    def record(self, case: Case, ending: CaseEnded | None) -> None:
        if isinstance(ending, AdapterBroke):
            self._broken += 1
            if isinstance(ending, AdapterHung):
                self._hangs[ending.op] += 1
            if self._broken > 2 and time.monotonic() - self._worked_at >= self._patience:
                self.gave_up = f"every case for {self._patience:g} s broke the adapter, so the run was cut short"
        elif not isinstance(ending, Skip):
            self._worked_at, self._broken = time.monotonic(), 0
            for step in case.program if self._hangs else ():
                del self._hangs[step.do]


def run_cases(
    cases: Sequence[Case],
    command: Sequence[str],
    *,
    strict: bool = False,
    jobs: int = 1,
    timeout: float = DEFAULT_TIMEOUT,
    on_result: Callable[[Result], None] = lambda result: None,
) -> Run:
    began = time.monotonic()
    results: dict[str, Result] = {}
    waiting = iter(cases)

    def work(judge: Judge) -> None:
        for case in waiting:
            objection = breaker.objection(case)
            if objection and not why_skipped(case, judge.greeting):
                result = judge.result(case, AdapterBroke(f"not run: {objection}"))
            else:
                result, ending = judge.judge(case)
                breaker.record(case, ending)
            results[case.id] = result
            on_result(result)

    with Launcher(command, timeout) as launcher, ExitStack() as stack:
        judges = [stack.enter_context(Judge(launcher, strict)) for _ in range(max(1, min(jobs, len(cases))))]
        breaker = _Breaker(timeout)
        with ThreadPoolExecutor(len(judges)) as pool:
            try:
                list(pool.map(work, judges))
            except BaseException:
                breaker.gave_up = "the run was stopped"
                launcher.interrupt()
                raise

    return Run(
        adapter=judges[0].greeting,
        command=list(command),
        strict=strict,
        seconds=round(time.monotonic() - began, 3),
        problems=[breaker.gave_up] if breaker.gave_up else [],
        cases=[results[case.id] for case in cases],
    )
