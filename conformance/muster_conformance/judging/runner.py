"""Shares a list of cases among judges, and ends a run that cannot go on."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from threading import Event

from muster.core import spec
from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.capabilities import obstacles
from muster_conformance.catalogue.cases import Case, is_selected
from muster_conformance.catalogue.selection import Selection
from muster_conformance.errors import AdapterBroke, AdapterHung, CaseEnded, Skip
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import WOULD_HANG, Result, Run
from muster_conformance.judging.survey import Survey
from muster_conformance.judging.verdicts import verdicts_of

_HANGS_IN_A_ROW = 3
_PATIENCE_IN_TIMEOUTS = 4
_WAKING_SECONDS = 0.1
_EVERYTHING = Selection()


class Breaker:
    """Notices a request that always hangs, and an adapter that no longer gets through any case."""

    def __init__(self, timeout: float) -> None:
        self.gave_up: str | None = None
        self._patience = _PATIENCE_IN_TIMEOUTS * timeout
        self._broken_seconds = 0.0
        self._broken_cases = 0
        self._hangs: Counter[str] = Counter()

    def judge(self, judge: Judge, case: Case) -> Result:
        """Has the case judged, unless that is plainly hopeless."""
        objection = self._objection(case)
        if objection and not judge.why_not_run(case):
            return judge.result(case, Skip(objection))
        result, ending = judge.judge(case)
        self._record(case, ending, result.seconds)
        return result

    def _objection(self, case: Case) -> str | None:
        for step in case.program:
            if self._hangs[step.do] >= _HANGS_IN_A_ROW:
                return f"{WOULD_HANG} on {step.do} {_HANGS_IN_A_ROW} times in a row"
        return f"not run: {self.gave_up}" if self.gave_up else None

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
            for step in case.program:
                del self._hangs[step.do]


def run_cases(
    cases: Sequence[Case],
    launcher: Launcher,
    strict: bool = False,
    jobs: int = 1,
    on_result: Callable[[Result], None] = lambda result: None,
    selection: Selection = _EVERYTHING,
) -> Run:
    """Judges the cases, unless the adapter's greeting is an obstacle to that. `selection` is how they were chosen."""
    began, breaker, waiting = time.monotonic(), Breaker(launcher.timeout), iter(cases)
    results: dict[str, Result] = {}
    all_started, survey = Event(), Survey()

    def work(judge: Judge) -> None:
        # A pool that is interrupted as it starts a thread never joins it, so that thread must not be at work yet.
        all_started.wait()
        while not launcher.is_stopped and (case := next(waiting, None)):
            if selection.skips(case):
                results[case.id] = _left_out(judge, case)
            else:
                results[case.id] = breaker.judge(judge, case)
            on_result(results[case.id])

    with ExitStack() as stack:
        judges = [stack.enter_context(Judge(launcher, strict, survey)) for _ in range(min(jobs, len(cases)))]
        if in_the_way := list(obstacles(judges[0].greeting, selection.profiles)):
            results = {case.id: judges[0].result(case, Skip(f"not run: {in_the_way[0]}")) for case in waiting}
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

    greeting = judges[0].greeting
    asked = [results[case.id] for case in cases if selection.asks_for(case.profile, greeting.profiles)]
    return Run(
        spec=spec.version(),
        adapter=greeting,
        command=launcher.command,
        strict=strict,
        whole=selection.is_whole,
        seconds=round(time.monotonic() - began, 3),
        verdicts=verdicts_of(asked, strict),
        problems=[breaker.gave_up] if breaker.gave_up else [],
        obstacles=in_the_way or nothing_ran(list(results.values()), selection),
        cases=asked,
    )


def _left_out(judge: Judge, case: Case) -> Result:
    result = judge.result(case, judge.why_not_run(case) or Skip("--skip leaves them out"))
    result.excused = "skipped"
    return result


def nothing_ran(results: Sequence[Result], selection: Selection) -> list[str]:
    """Complains of a run, a `-k` or a named profile of which no case ran. None can be accepted as a mere gap."""
    parts = {
        f" for -k {keyword}": [result for result in results if is_selected(result.id, result.requirements, [keyword])]
        for keyword in selection.keywords
    }
    for profile in selection.profiles:
        parts[f" of the profile {profile}"] = [result for result in results if result.profile == profile]
    return [
        f"no case ran{which}: {chosen[0].message}"
        for which, chosen in (parts or {"": list(results)}).items()
        if chosen and all(result.outcome == "skipped" for result in chosen)
    ]
