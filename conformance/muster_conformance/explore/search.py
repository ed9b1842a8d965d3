"""Searches one scenario for a violation, and makes what it finds short and certain.

A finding is shrunk by leaving out one turn after another for as long as the same violation remains. It is then played
faithfully, with real kills and real pauses. If it does not survive that, the suite's short cuts were to blame, and the
scenario is searched again without them.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from itertools import takewhile
from typing import Self

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.explore.conflicts import Conflicts
from muster_conformance.explore.coverage import Finding, Searched
from muster_conformance.explore.director import Director, Played
from muster_conformance.explore.history import Aged, Called, is_a_stall
from muster_conformance.explore.invariants import violations
from muster_conformance.explore.orders import Branch, Orders
from muster_conformance.explore.schedules import Role, Scenario, Schedule
from muster_conformance.explore.starts import Starts
from muster_conformance.explore.writers import Crew, Port

_TRIES = 3
_UNREPEATABLE_SHARE = 0.1
_LOOK_FOR_HARM = 1_000
_STALE_SECONDS = 35  # a little more than the default of `stale_ms`
_OWN_TIME = (
    "the port has to judge a dead writer's lock by its holder or by its modification time. It goes by a time that the "
    "suite cannot put back, so the breaking of a lock was not searched"
)


class Search:
    def __init__(self, ports: Mapping[Role, Port], timeout: float, launcher: Launcher | None = None) -> None:
        self.crew = Crew(ports, timeout, launcher)
        self.starts = Starts(self.crew)
        self._recovers_in_time: bool | None = None
        self._conflicts: defaultdict[Scenario, Conflicts] = defaultdict(Conflicts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.crew.close()
        finally:
            self.starts.close()

    def search(
        self, scenario: Scenario, bound: int, rules: Collection[str], may_go_on: Callable[[Searched], bool]
    ) -> Searched:
        """Plays the orders with up to `bound` pre-emptions, until one breaks a requirement in `rules`."""
        self._confirm_writers(scenario)
        searched = Searched(scenario)
        found = self._first_finding(searched, bound, rules, may_go_on)
        if found and self._may_keep_its_own_time(found) and self._goes_on_later(found, rules):
            searched.gap = _OWN_TIME
        elif found:
            found = self._shrunk(found, rules)
            searched.finding = self.replay(scenario, found.schedule, rules)
            if searched.finding is None and self.crew.is_faithful:
                searched.finding = found  # it did happen, though the port does not do the same on every run
            elif searched.finding is None:
                self.crew.is_faithful = True
                return self.search(scenario, bound, rules, may_go_on)
        elif searched.schedules and not searched.has_change:
            searched.gap = f"a writer has to make its change from the start {scenario.start}, and in no order did one"
        elif searched.unrepeatable > _UNREPEATABLE_SHARE * searched.schedules:
            searched.gap = "the port has to make the same calls whenever it sees the same, or orders cannot be searched"
        return searched

    def replay(self, scenario: Scenario, schedule: Schedule, rules: Collection[str]) -> Finding | None:
        self._confirm_writers(scenario)
        return _finding_in(self._play(scenario, schedule, is_faithful=True), rules)

    def _may_keep_its_own_time(self, finding: Finding) -> bool:
        """Whether a writer is stuck at a lock of another format, which it looks at as if to learn its age."""
        events = finding.history.events[: finding.violation.fatal + 1]
        if not is_a_stall(events[-1]):
            return False
        ports = [self.crew.ports[role] for role in finding.history.scenario.writers]
        since_ageing = takewhile(lambda event: not isinstance(event, Aged), reversed(events))
        looks = any(isinstance(call, Called) and call.verb in ("stat", "open") and call.found for call in since_ageing)
        return looks and not all("lock-file" in port.capabilities for port in ports)

    def _goes_on_later(self, finding: Finding, rules: Collection[str]) -> bool:
        """The suite cannot put back a ctime, or a time inside a lock. It can only wait, and does so once."""
        if self._recovers_in_time is None:
            played = self._play(finding.history.scenario, finding.schedule, is_faithful=True, patience=_STALE_SECONDS)
            self._recovers_in_time = _finding_in(played, rules) is None
        return self._recovers_in_time

    def _confirm_writers(self, scenario: Scenario) -> None:
        self.crew.writers_for(scenario.writers)
        for role in scenario.writers:
            self.starts.alone(role)

    def _first_finding(
        self, searched: Searched, bound: int, rules: Collection[str], may_go_on: Callable[[Searched], bool]
    ) -> Finding | None:
        """A violation that is not yet harm is kept while the search looks a little further for the harm."""
        orders, known = Orders(bound), self._knowledge(searched.scenario)
        omen: Finding | None = None
        limit = None
        while branch := orders.take():
            searched.preemptions = branch.preemptions - 1
            if searched.schedules == limit or not may_go_on(searched):
                return omen
            played = self._play_branch(searched, branch, may_preempt=branch.preemptions < bound)
            finding = _finding_in(played, rules)
            if finding and finding.violation.harm:
                return finding
            if finding and not omen:
                omen, limit = finding, searched.schedules + _LOOK_FOR_HARM
            if self._knowledge(searched.scenario) != known:
                orders, known, searched.unrepeatable = Orders(bound), self._knowledge(searched.scenario), 0
            elif played.key == branch.key:
                orders.add(branch, played.choices)
            else:
                searched.unrepeatable += 1
        searched.preemptions = bound
        return omen

    def _knowledge(self, scenario: Scenario) -> int:
        """Grows with each conflict and round of polling that is learnt. Either moves the places where writers stop."""
        return self._conflicts[scenario].version + sum(map(len, self.crew.polls.values()))

    def _play_branch(self, searched: Searched, branch: Branch, may_preempt: bool) -> Played:
        """A port that does not repeat itself, as one whose threads race, gets a few tries to reach the branch."""
        known = self._knowledge(searched.scenario)
        for _ in range(_TRIES):
            played = self._play(searched.scenario, branch.schedule, self.crew.is_faithful, may_preempt)
            has_learnt = self._knowledge(searched.scenario) != known
            if played.key == branch.key or has_learnt or any(violations(played.history)):
                break
        searched.schedules += 1
        searched.has_change |= played.has_change
        return played

    def _play(
        self, scenario: Scenario, schedule: Schedule, is_faithful: bool, may_preempt: bool = False, patience: float = 0
    ) -> Played:
        with self.starts.execution(scenario, self._conflicts[scenario], is_faithful) as execution:
            return Director(execution, may_preempt, patience).play(schedule)

    def _shrunk(self, finding: Finding, rules: Collection[str]) -> Finding:
        scenario, index = finding.history.scenario, len(finding.schedule) - 1
        while index >= 0:
            fewer = finding.schedule[:index] + finding.schedule[index + 1 :]
            found = _finding_in(self._play(scenario, fewer, self.crew.is_faithful), rules)
            is_same = found and found.violation.harm == finding.violation.harm
            if found and is_same and len(found.schedule) < len(finding.schedule):
                finding, index = found, len(found.schedule)
            index -= 1
        return finding


def _finding_in(played: Played, rules: Collection[str]) -> Finding | None:
    for violation in violations(played.history):
        if any(requirement in rules for requirement in violation.requirements):
            return Finding(violation, played.schedule, played.history)
    return None
