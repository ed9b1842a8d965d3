"""What a search has covered, and how that is told. It never claims more than was played."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from muster_conformance.explore.history import History, Violation
from muster_conformance.explore.schedules import Scenario, Schedule, Start, Trouble, Work

_STARTS: dict[Start, str] = {
    "table": "a table",
    "no-table": "no table",
    "live-lock": "a live lock",
    "dead-holder": "a dead holder's lock",
    "empty-lock": "an empty lock",
    "dead-guard": "a dead guard",
}
_WORK: dict[Work, str] = {"rows": "", "same-row": " of one wid", "counter": " of a counter"}
_TROUBLE: dict[Trouble | None, str] = {
    None: "",
    "kill": " and 1 kill",
    "error": " and 1 failed call",
    "power-cut": " and 1 power cut",
}


class Finding(msgspec.Struct):
    violation: Violation
    schedule: Schedule
    history: History


class Searched(msgspec.Struct):
    """Every order with up to `preemptions` was played, which is -1 until those with none have been.

    The exceptions are the `unrepeatable` ones, in which a writer did not do again what it had done before, and all that
    branch from those. It `has_change` if a writer got as far as an acknowledged change in any order. A `gap` is a
    reason for which this search cannot support a verdict.
    """

    scenario: Scenario
    preemptions: int = -1
    schedules: int = 0
    unrepeatable: int = 0
    has_change: bool = False
    finding: Finding | None = None
    gap: str | None = None


def describe(searches: Iterable[Searched]) -> Iterator[str]:
    """A line for each kind of order that has been covered, with the starts from which that holds."""
    deepest: dict[Scenario, Searched] = {}
    for searched in searches:
        if searched.preemptions > deepest.get(searched.scenario, Searched(searched.scenario)).preemptions:
            deepest[searched.scenario] = searched
    lines: defaultdict[str, list[str]] = defaultdict(list)
    for scenario, searched in sorted(deepest.items(), key=lambda item: _place(item[1])):
        lines[_orders(searched)].append(_start(scenario))
    for orders, starts in lines.items():
        yield f"{orders}, from {', '.join(dict.fromkeys(starts))}"
    if unrepeatable := sum(searched.unrepeatable for searched in deepest.values()):
        yield f"except {unrepeatable} and those that branch from them, as a writer did not do the same on every run"


def _place(searched: Searched) -> tuple[int, ...]:
    scenario = searched.scenario
    kinds = list(_TROUBLE).index(scenario.trouble), list(_WORK).index(scenario.work), not scenario.waits
    return (
        len(scenario.writers),
        not scenario.flock,
        *kinds,
        scenario.coarse,
        -searched.preemptions,
        list(_STARTS).index(scenario.start),
    )


def _orders(searched: Searched) -> str:
    scenario = searched.scenario
    writers = f"{len(scenario.writers)} writers{_WORK[scenario.work]}{'' if scenario.waits else ' that do not wait'}"
    bound = {0: "no pre-emption", 1: "up to 1 pre-emption"}.get(searched.preemptions)
    bound = bound or f"up to {searched.preemptions} pre-emptions"
    if scenario.coarse and searched.preemptions:
        bound += ", each just before a change" if searched.preemptions > 1 else " just before a change"
    flock = "" if scenario.flock else ", where flock fails"
    return f"every order of {writers} with {bound}{_TROUBLE[scenario.trouble]}{flock}"


def _start(scenario: Scenario) -> str:
    """The lock at the start is the first writer's, so beside another port it matters who that is."""
    has_lock = scenario.start not in ("table", "no-table")
    if has_lock and len(set(scenario.writers)) > 1:
        whose = "its own" if scenario.writers[0] == "port" else "the partner's"
        return f"{_STARTS[scenario.start]} ({whose})"
    return _STARTS[scenario.start]
