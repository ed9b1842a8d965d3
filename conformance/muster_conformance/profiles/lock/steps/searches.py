"""Steps that search the orders of real writers' calls, and that replay what a search has found."""

import time
from typing import Annotated

import msgspec

from muster_conformance.errors import Mismatch, NotApplicable, Skip
from muster_conformance.explore.coverage import Finding, describe
from muster_conformance.explore.drawing import SCHEDULE, draw
from muster_conformance.explore.mistakes import mistakes_in
from muster_conformance.explore.schedules import Scenario, Schedule
from muster_conformance.explore.search import Search
from muster_conformance.explore.writers import REFERENCE, Port
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import Step, step

_PATIENCE_IN_TIMEOUTS = 24

Rules = Annotated[list[Annotated[str, msgspec.Meta(pattern="^LCK-[0-9]+$")]], msgspec.Meta(min_length=1)]


@step("lock.search")
class SearchOrders(Step, kw_only=True):
    """Plays every order of a `scenario` that has up to so many `preemptions`, each in a folder of its own. It fails on
    a history that breaks one of the requirements in `judge`.
    """

    scenario: Scenario = Scenario()
    preemptions: Annotated[int, msgspec.Meta(ge=0, le=100)] = 1
    judge: Rules

    def run(self, scene: Scene) -> None:
        search, seconds = _search_for(scene, self.scenario), _PATIENCE_IN_TIMEOUTS * scene.launcher.timeout
        if not (self.scenario.flock or search.starts.works_without_flock("port")):
            raise NotApplicable("the port does not write where flock fails")
        deadline = time.monotonic() + seconds
        searched = search.search(self.scenario, self.preemptions, self.judge, lambda _: time.monotonic() < deadline)
        if searched.finding:
            raise _mismatch(search, searched.finding)
        if searched.gap:
            raise Skip(searched.gap)
        if searched.preemptions < self.preemptions:
            raise Skip(f"a search has to end within {seconds:g} s, and the port is too slow for that; raise --timeout")
        for line in describe([searched]):
            scene.transcript.note(f"search {line}")


@step("lock.replay")
class Replay(Step, kw_only=True):
    """Plays one `schedule` of a `scenario`, and judges it in the same way. The writers then go on one after another."""

    scenario: Scenario = Scenario()
    schedule: Schedule
    judge: Rules

    def run(self, scene: Scene) -> None:
        search = _search_for(scene, self.scenario)
        if finding := search.replay(self.scenario, self.schedule, self.judge):
            raise _mismatch(search, finding)


def _search_for(scene: Scene, scenario: Scenario) -> Search:
    if "other" in scenario.writers:
        raise Skip("the finding has another port's writer in it, so `muster explore --replay --with` has to play it")
    scene.port.need_shared_pids()
    launcher, declared = scene.launcher, [name for name in ("lock-file", "lock-settings") if scene.port.declares(name)]
    port = Port("the port", launcher.command, tuple(declared))
    return scene.lasting.get(
        "search", lambda: Search({"port": port, "reference": REFERENCE}, launcher.timeout, launcher)
    )


def _mismatch(search: Search, finding: Finding) -> Mismatch:
    headings = {role: port.heading for role, port in search.crew.ports.items()}
    details = {SCHEDULE: draw(finding.history, finding.violation, headings)}
    if mistakes := list(mistakes_in(search.starts.alone("port"))):
        details["likely mistake"] = "\n".join(mistakes)
    return Mismatch(finding.violation.message, details, finding.violation.requirements[0])
