"""`muster explore`: searches a port beside each partner, round after round, and says with whom it is safe.

A partner's search ends at the first harm that it finds. Its answer is "yes" only if the first round is complete and
nothing stood in the search's way. It is "no" also if the port fails beside itself, since a table may have any number
of writers.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import count
from typing import Literal

import msgspec

from muster_conformance.catalogue.requirements import is_advisory, requirements
from muster_conformance.errors import CaseEnded, Skip, SuiteError
from muster_conformance.explore import plan
from muster_conformance.explore.coverage import Finding, Searched
from muster_conformance.explore.history import ELSEWHERE, Called
from muster_conformance.explore.mistakes import lock_elsewhere, mistakes_in
from muster_conformance.explore.pool import Broken, Pool, Task
from muster_conformance.explore.schedules import Role, Scenario
from muster_conformance.explore.search import Search
from muster_conformance.explore.writers import Port

Answer = Literal["yes", "no", "incomplete"]
Progress = AbstractContextManager[Callable[[int, str], None]]  # it is told the schedules so far, and what is under way

USUAL_SECONDS = 60
_MOST_ROUNDS = 100  # by then a run has no call left at which to pre-empt


class Pairing(msgspec.Struct):
    """The port beside one partner, and what has come of it. `unfinished` are the rounds with a search cut short."""

    title: str
    role: Role
    ports: dict[Role, Port]
    searches: list[Searched] = []
    finding: Finding | None = None
    found_by: int = 0
    gap: str | None = None
    is_broken: bool = False
    unfinished: set[int] = set()


class Exploration:
    """`warning` is a finding against a SHOULD, and `mistakes` are what the port's calls show when it is alone."""

    def __init__(self, port: Port, partners: Sequence[tuple[Role, Port]], timeout: float, strict: bool) -> None:
        self.port = port
        self.pairings = [Pairing("itself", "port", {"port": port})]
        self.pairings += [Pairing(other.title, role, {"port": port, role: other}) for role, other in partners]
        self.mistakes: list[str] = []
        self.remarks: list[str] = []
        self.warning: Finding | None = None
        self.schedules = 0
        self.seconds = 0.0
        self._timeout = timeout
        self._rules = tuple(name for name in requirements() if strict or not is_advisory([name]))
        self._refuses_taken_wid = True
        self._flocks_elsewhere = False
        self._outside_lock: str | None = None
        self._flock_is_optional = False

    def answer(self, pairing: Pairing) -> Answer:
        if pairing.finding or self.pairings[0].finding:
            return "no"
        return "incomplete" if self.why_incomplete(pairing) else "yes"

    def why_incomplete(self, pairing: Pairing) -> str | None:
        for needed in pairing, self.pairings[0]:
            if needed.gap:
                return needed.gap
            if any(number < plan.LEAST_ROUNDS for number in needed.unfinished):
                return "the time ran out before the first round was complete; give it more --seconds"
        return None

    def run(self, seconds: float | None, jobs: int, shard: tuple[int, int], progress: Progress) -> None:
        """With no `seconds`, it plays the usual rounds, but gives the last of them only a minute.

        `progress` is entered once the pool has forked, since it may start a thread.
        """
        began = time.monotonic()
        try:
            self._try_alone()
        except Skip as skip:
            self.pairings[0].gap = str(skip)
            return
        deadline = began + (USUAL_SECONDS if seconds is None else seconds)
        tasks = self._tasks(_MOST_ROUNDS if seconds else plan.USUAL_ROUNDS, shard)

        def is_late(task: Task) -> bool:
            return time.monotonic() > deadline and (seconds is not None or task.round >= plan.LEAST_ROUNDS)

        # Writers that lock a file outside the folder would hold up those of another process.
        size = 1 if self._flocks_elsewhere or self._outside_lock else jobs
        with Pool(size, [pairing.ports for pairing in self.pairings], self._timeout) as pool, progress as on_progress:
            stopped: set[Task] = set()
            while True:
                while pool.has_room and (task := next(tasks, None)):
                    if is_late(task):
                        self.pairings[task.pairing].unfinished.add(task.round)
                    elif not self._is_moot(task):
                        pool.start(task)
                if not pool.running:
                    break
                for task in set(pool.running.values()) - stopped:
                    if is_late(task) or self._is_moot(task):
                        pool.stop(task)
                        stopped.add(task)
                task = next(iter(pool.running.values()))
                on_progress(pool.schedules, f"round {task.round + 1}, beside {self.pairings[task.pairing].title}")
                for task, outcome in pool.outcomes():
                    self._record(task, outcome)
        self.schedules, self.seconds = pool.schedules, time.monotonic() - began

    def _try_alone(self) -> None:
        """What is wrong with the port as a program shows here, before any search."""
        with Search({"port": self.port}, self._timeout) as search:
            try:
                alone = search.starts.alone("port")
                if self.port.is_command:
                    again = search.starts.with_a_taken_wid("port")
                    self._refuses_taken_wid, self._outside_lock = not again.has_change, lock_elsewhere(alone, again)
                if "lock-flock" in self.port.capabilities:
                    self._flock_is_optional = search.starts.works_without_flock("port")
                if "LCK-17" not in self._rules:
                    self.warning = search.replay(Scenario(("port",), trouble="power-cut"), (), ["LCK-17"])
            except Skip:
                raise
            except CaseEnded as ended:
                raise _obstacle(self.port.title, str(ended), ended.details) from None
        self.mistakes = list(mistakes_in(alone, self._outside_lock))
        if self._outside_lock:
            self.pairings[0].gap = f"the command has to lock in the table's folder, and not at {self._outside_lock}"
        calls = [event for event in alone.events if isinstance(event, Called)]
        self._flocks_elsewhere = any(call.verb == "lock" and call.names == (ELSEWHERE,) for call in calls)
        if not self._refuses_taken_wid:
            self.remarks.append("It adds a wid that is taken, even alone, so its callers have to choose new ones.")

    def _tasks(self, rounds: int, shard: tuple[int, int]) -> Iterator[Task]:
        """The partners' tasks alternate, so that a slow one does not use up the time of the others."""
        numbers, (part, parts) = count(), shard
        for round_ in range(rounds):
            plans = [list(plan.round_of(round_, p.role, self._abilities(p))) for p in self.pairings]
            for place in range(max(map(len, plans))):
                for pairing, scenarios in enumerate(plans):
                    if place < len(scenarios):
                        task = Task(next(numbers), pairing, round_, *scenarios[place], self._rules)
                        # Every shard plays the first round, since its answer has to rest on that.
                        if round_ < plan.LEAST_ROUNDS or task.number % parts == part - 1:
                            yield task

    def _abilities(self, pairing: Pairing) -> plan.Abilities:
        ports = pairing.ports.values()
        counts = all("lock-update" in port.capabilities for port in ports)
        has_settings = any(not port.sleeps for port in ports)
        flock_is_optional = self._flock_is_optional and pairing.role != "other"
        return plan.Abilities(self._refuses_taken_wid, counts, has_settings, flock_is_optional)

    def _is_moot(self, task: Task) -> bool:
        """A task that comes earlier in the plan goes on after a finding, so that every run reports the same one."""
        pairing = self.pairings[task.pairing]
        # A second copy would wait for an outside lock unseen, and a killed one would leave it there for good.
        is_plain = pairing.role != "port" and task.scenario == Scenario(("port", pairing.role), coarse=True)
        if self._outside_lock and not is_plain:
            return True
        has_harm = pairing.finding is not None and pairing.finding.violation.harm
        if pairing.is_broken or (has_harm and pairing.found_by < task.number):
            return True
        return self.answer(pairing) == "no" and task.round >= plan.USUAL_ROUNDS

    def _record(self, task: Task, outcome: Searched | Broken) -> None:
        pairing = self.pairings[task.pairing]
        if isinstance(outcome, Broken):
            if not outcome.is_a_gap:
                raise _obstacle(f"{self.port.title} beside {pairing.title}", outcome.message, outcome.details)
            pairing.gap, pairing.is_broken = outcome.message, True
            return
        pairing.searches.append(outcome)
        pairing.gap = pairing.gap or outcome.gap
        new, old = outcome.finding, pairing.finding
        if new and (not old or (not new.violation.harm, task.number) < (not old.violation.harm, pairing.found_by)):
            pairing.finding, pairing.found_by = new, task.number
        if outcome.preemptions < task.bound:
            pairing.unfinished.add(task.round)


def _obstacle(who: str, message: str, details: dict[str, str]) -> SuiteError:
    return SuiteError("\n".join([f"cannot judge {who}: {message}", *filter(None, details.values())]))
