"""Shares a list of cases among judges, and ends a run that cannot go on."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from threading import Event

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import Case
from muster_conformance.errors import AdapterBroke, AdapterHung, CaseEnded, Skip
from muster_conformance.judging.judge import Judge, why_skipped
from muster_conformance.judging.results import Result, Run

_HANGS_IN_A_ROW = 3
_PATIENCE_IN_TIMEOUTS = 4
_WAKING_SECONDS = 0.1


class Breaker:
    """Notices a request that always hangs, and an adapter that no longer gets through any case."""

    def __init__(self, timeout: float) -> None:
        self.gave_up: str | None = None
        self._patience = _PATIENCE_IN_TIMEOUTS * timeout
        self._broken_seconds = 0.0
        self._broken_cases = 0
        self._hangs: Counter[str] = Counter()

    def hear(self, judge: Judge, case: Case) -> Result:
        """Has the case judged, unless that is plainly hopeless."""
        objection = self._objection(case)
        if objection and not why_skipped(case, judge.greeting):
            return judge.result(case, AdapterBroke(f"not run: {objection}"))
        result, ending = judge.judge(case)
        self._record(case, ending, result.seconds)
        return result

    def _objection(self, case: Case) -> str | None:
        for step in case.program if self._hangs else ():
            if self._hangs[step.do] >= _HANGS_IN_A_ROW:
                return f"the adapter hung on {step.do} {_HANGS_IN_A_ROW} times in a row"
        return self.gave_up

    def _record(self, case: Case, ending: CaseEnded | None, seconds: float) -> None:
        if isinstance(ending, AdapterBroke):
            self._broken_cases += 1
            self._broken_seconds += seconds
            if isinstance(ending, AdapterHung):
                self._hangs[ending.op] += 1
            if self._broken_cases > 2 and self._broken_seconds >= self._patience:
                self.gave_up = f"every case for {self._patience:g} s broke the adapter, so the run was cut short"
        elif not isinstance(ending, Skip):
            self._broken_cases, self._broken_seconds = 0, 0
            for step in case.program if self._hangs else ():
                del self._hangs[step.do]


def run_cases(
    cases: Sequence[Case],
    launcher: Launcher,
    strict: bool = False,
    jobs: int = 1,
    on_result: Callable[[Result], None] = lambda result: None,
) -> Run:
    began, breaker, waiting = time.monotonic(), Breaker(launcher.timeout), iter(cases)
    results: dict[str, Result] = {}
    all_started = Event()

    def work(judge: Judge) -> None:
        # A pool that is interrupted as it starts a thread never joins it, so that thread must not be at work yet.
        all_started.wait()
        while not launcher.is_stopped and (case := next(waiting, None)):
            results[case.id] = breaker.hear(judge, case)
            on_result(results[case.id])

    with ExitStack() as stack:
        judges = [stack.enter_context(Judge(launcher, strict)) for _ in range(min(jobs, len(cases)))]
        with ThreadPoolExecutor(len(judges)) as pool:
            try:
                shifts = {pool.submit(work, judge) for judge in judges}
                all_started.set()
                while shifts:
                    # A signal that the system gives to another thread is handled only once this one wakes.
                    ended, shifts = wait(shifts, _WAKING_SECONDS)
                    for shift in ended:
                        shift.result()
            except BaseException:
                launcher.interrupt()
                all_started.set()
                raise

    return Run(
        adapter=judges[0].greeting,
        command=launcher.command,
        strict=strict,
        seconds=round(time.monotonic() - began, 3),
        problems=[breaker.gave_up] if breaker.gave_up else [],
        cases=[results[case.id] for case in cases],
    )
