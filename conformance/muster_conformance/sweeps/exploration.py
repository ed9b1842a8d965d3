"""Sweeps every case of a profile, in several processes, for `muster explore`.

Each process has its own share of the cases, and its own memory of the points that it has tried. It sends what it has
covered whenever that grows, so the sum is true at whatever moment the time runs out.
"""

import math
import multiprocessing
import signal
import time
import traceback
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

import msgspec

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.adapters.protocol import Greeting
from muster_conformance.catalogue.cases import Case, load_cases
from muster_conformance.errors import Breached, NotApplicable, Skip, SuiteError
from muster_conformance.sweeps.likeness import Depth
from muster_conformance.sweeps.points import Trouble
from muster_conformance.sweeps.rig import Rig
from muster_conformance.sweeps.steps import SweepCases
from muster_conformance.sweeps.subject import Subject
from muster_conformance.sweeps.sweep import FailsUnbroken, Finding, Sweep, Tally, subject_of

MOST_FINDINGS = 8
_REPORT_SECONDS = 0.2
_START_UP_TROUBLES: tuple[Trouble, ...] = "error", "lasting-error"


class Coverage(msgspec.Struct):
    """`swept` counts the cases that are finished, at each depth. `unswept` has why others could not be, by their ids.

    An `obstacle` is a reason for which nothing can be swept.
    """

    cases: int = 0
    swept: dict[Depth, int] = msgspec.field(default_factory=lambda: {"few": 0, "unlike": 0, "all": 0})
    inapplicable: int = 0
    unswept: dict[str, str] = {}
    tally: Tally = msgspec.field(default_factory=Tally)
    findings: list[Finding] = []
    obstacle: str = ""

    @property
    def sweepable(self) -> int:
        return self.cases - self.inapplicable - len(self.unswept)


class Job(msgspec.Struct):
    """With no `seconds`, it ends when each case has been swept at its unlike points."""

    profile: str
    command: list[str]
    greeting: Greeting
    timeout: float
    is_strict: bool
    seconds: float | None


def explore(job: Job, processes: int, shard: tuple[int, int], show: Callable[[Coverage], None]) -> Coverage:
    cases = sweepable_cases(job.profile)[shard[0] - 1 :: shard[1]]
    context, parts, workers = multiprocessing.get_context("fork"), dict[Connection, Coverage](), []
    try:
        for number in range(min(processes, len(cases))):
            ours, theirs = context.Pipe(duplex=False)
            parts[ours] = Coverage(len(share := cases[number::processes]))
            workers.append(context.Process(target=_work, args=(job, share, number == 0, theirs, list(parts))))
            workers[-1].start()
            theirs.close()
        running = list(parts)
        while running:
            for worker in wait(running, _REPORT_SECONDS):
                assert isinstance(worker, Connection)
                if (coverage := _receive(worker)) is None:
                    running.remove(worker)
                else:
                    parts[worker] = coverage
            show(_sum_of(list(parts.values())))
    finally:
        for process in workers:
            process.terminate()
            process.join()
    return _sum_of(list(parts.values()))


def sweepable_cases(profile: str) -> list[Case]:
    """They are shuffled, always alike, so that a short run meets cases of every kind."""
    kind = _subject(profile)
    cases = [case for case in load_cases(only=[profile]) if any(kind.suits(case, each) for each in kind.troubles)]
    return sorted(cases, key=lambda case: zlib.crc32(case.id.encode()))


def _subject(profile: str) -> type[Subject]:
    kind = subject_of(profile)
    assert kind
    return kind


def _receive(worker: Connection) -> Coverage | None:
    try:
        message: Coverage | Exception | None = worker.recv()
    except EOFError:
        raise SuiteError("a process of the sweep has ended unexpectedly") from None
    if isinstance(message, Exception):
        raise message
    return message


def _sum_of(parts: Sequence[Coverage]) -> Coverage:
    total = Coverage()
    for part in parts:
        total.cases += part.cases
        total.inapplicable += part.inapplicable
        total.swept = {depth: count + part.swept[depth] for depth, count in total.swept.items()}
        total.unswept |= part.unswept
        total.tally.plays += part.tally.plays
        total.tally.missed += part.tally.missed
        total.tally.unsteady += part.tally.unsteady
        total.findings += [found for found in part.findings if _is_new(found, total.findings)]
        total.obstacle = total.obstacle or part.obstacle
    return total


def _is_new(found: Finding, known: Sequence[Finding]) -> bool:
    return all(found.kind != other.kind for other in known)


def _work(job: Job, cases: list[Case], is_first: bool, parent: Connection, inherited: list[Connection]) -> None:
    for connection in inherited:  # or the parent's death would not show
        connection.close()
    for ending in signal.SIGINT, signal.SIGHUP:  # the parent gets these too, and ends us in good order
        signal.signal(ending, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, BrokenPipeError):
        try:
            also = _subject(job.profile).also_stopped
            with (
                Launcher(job.command, job.timeout) as launcher,
                Rig(launcher, job.greeting, also, job.is_strict) as rig,
            ):
                parent.send(_Share(job, rig, cases, parent.send).run(with_start_up=is_first))
        except Exception as error:
            error.add_note(traceback.format_exc())
            parent.send(error)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        parent.send(None)


class _Share:
    """The work of one process."""

    def __init__(self, job: Job, rig: Rig, cases: list[Case], report: Callable[[Coverage], None]) -> None:
        self._job, self._rig, self._cases, self._report = job, rig, cases, report
        self._kind = _subject(job.profile)
        self._sweep = Sweep(rig, self._kind, self._may_go_on)
        self._coverage = Coverage(len(cases), tally=self._sweep.tally)
        self._deadline = time.monotonic() + (job.seconds or math.inf)
        self._reported_at = 0.0

    def run(self, with_start_up: bool) -> Coverage:
        try:
            self._rig.confirm_gate()
        except Skip as skip:
            self._coverage.obstacle = str(skip)
            return self._coverage
        for case in _start_up_cases(self._job.profile) if with_start_up else ():
            with suppress(Skip):
                self._keep(self._sweep.findings(self._sweep.control(case, True), _START_UP_TROUBLES, "unlike"))
        depths: list[Depth] = ["few", "unlike", "all"] if self._job.seconds else ["few", "unlike"]
        for depth in depths:
            self._cases = [case for case in self._cases if self._may_go_on() and self._sweep_case(case, depth)]
        return self._coverage

    def _sweep_case(self, case: Case, depth: Depth) -> bool:
        """Gives whether the case can be swept."""
        coverage = self._coverage
        try:
            self._keep(self._sweep.findings(self._sweep.control(case), self._kind.troubles, depth))
        except NotApplicable:
            coverage.inapplicable += 1
            return False
        except Skip as skip:
            if isinstance(skip, FailsUnbroken) and isinstance(skip.ending, Breached):
                self._keep(iter([Finding.of(case, None, skip.ending)]))
            if depth == "few":
                coverage.unswept[case.id] = str(skip)
            return False
        coverage.swept[depth] += self._may_go_on()
        return True

    def _keep(self, findings: Iterator[Finding]) -> None:
        for finding in findings:
            if _is_new(finding, self._coverage.findings):
                self._coverage.findings.append(finding)

    def _may_go_on(self) -> bool:
        now = time.monotonic()
        if now > self._reported_at + _REPORT_SECONDS:
            self._report(self._coverage)
            self._reported_at = now
        return now < self._deadline and len(self._coverage.findings) < MOST_FINDINGS


def _start_up_cases(profile: str) -> list[Case]:
    """Those whose start-up `muster check` sweeps. A process learns who it is in the same way in every case."""
    cases = {case.id: case for case in load_cases(only=[profile])}
    steps = [step for case in cases.values() for step in case.program if isinstance(step, SweepCases)]
    return [cases[name] for step in steps if step.start_up for name in step.cases]
