"""The steps by which a case sweeps others, or plays one finding again. Each profile registers them under its name."""

from collections.abc import Set
from functools import cache
from typing import Annotated, Any

import msgspec

from muster_conformance.catalogue.cases import Case, load_cases
from muster_conformance.errors import Breached, NotApplicable, Skip, SuiteError
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import Step, step
from muster_conformance.steps.nesting import Nesting
from muster_conformance.sweeps.points import Fault, Trouble
from muster_conformance.sweeps.rig import Rig
from muster_conformance.sweeps.subject import Subject
from muster_conformance.sweeps.sweep import FailsUnbroken, Finding, Sweep, subject_of


class SweepCases(Step, kw_only=True):
    """[Sweeps](cases.md#sweeps) each of the `cases`, which are ids, with each of the `troubles`. With `start_up`, only
    the calls by which a new process learns who it is are broken.
    """

    cases: Annotated[list[str], msgspec.Meta(min_length=1)]
    troubles: Annotated[list[Trouble], msgspec.Meta(min_length=1)]
    start_up: bool = False

    def validate(self, given: Set[str]) -> None:
        kind = _subject_of(self)
        for name in self.cases:
            for trouble in self.troubles:
                if trouble not in kind.troubles or not kind.suits(_case_named(name), trouble):
                    raise ValueError(f"{name} cannot be swept with the trouble {trouble}")

    def run(self, scene: Scene) -> None:
        sweep, gaps = _sweep_for(self, scene), []
        for name in self.cases:
            try:
                control = sweep.control(_case_named(name), self.start_up)
            except Skip as skip:
                _raise_breach(_case_named(name), skip)
                gaps.append(skip)
                continue
            for finding in sweep.findings(control, self.troubles, "few"):
                raise finding.as_ending()
        if unjudged := [gap for gap in gaps if not isinstance(gap, NotApplicable)]:
            raise unjudged[0]
        if not sweep.tally.plays and (gaps or self.start_up):
            raise NotApplicable(str(gaps[0]) if gaps else "the port reads nothing to learn who it is")
        if not sweep.tally.plays:
            raise Skip("the port has to make a call at which this trouble can strike, and none was seen")


class BreakOnce(Nesting, kw_only=True):
    """Plays a `table` and `steps` as a case, with one `fault` or none, and judges that as a sweep does."""

    table: str | None = None
    fault: Fault | None = None

    def run(self, scene: Scene) -> None:
        sweep = _sweep_for(self, scene)
        name = f"{self.do.partition('.')[0]}/its-own-steps"
        case = Case(id=name, requirements=[], table=self.table, steps=self.steps)
        try:
            control = sweep.control(case, bool(self.fault and self.fault.at.is_start_up))
        except Skip as skip:
            _raise_breach(case, skip)
            raise
        if self.fault and (finding := sweep.replay(control, self.fault)):
            raise finding.as_ending()


def _raise_breach(case: Case, skip: Skip) -> None:
    """A case that fails by its own steps says so itself. But only a sweep goes on to its conclusion."""
    if isinstance(skip, FailsUnbroken) and isinstance(skip.ending, Breached):
        raise Finding.of(case, None, skip.ending).as_ending()


def as_step(case: Case, fault: Fault | None) -> dict[str, Any]:
    """The step that plays a finding again."""
    fields = {"do": f"{case.profile}.break", "fault": msgspec.to_builtins(fault), "table": case.table}
    return {key: value for key, value in fields.items() if value is not None} | {"steps": case.steps}


def _subject_of(running: Step) -> type[Subject]:
    kind = subject_of(running.do.partition(".")[0])
    assert kind
    return kind


def _sweep_for(running: Step, scene: Scene) -> Sweep:
    kind, port = _subject_of(running), scene.port
    port.need_shared_pids()
    rig = scene.lasting.get(
        f"sweep {kind.also_stopped}",
        lambda: Rig(scene.launcher, port.greeting, kind.also_stopped, scene.observer.is_strict),
    )
    return Sweep(rig, kind)


def _case_named(name: str) -> Case:
    if case := _cases_of(name.partition("/")[0]).get(name):
        return case
    raise SuiteError(f"the suite has no case {name}")


@cache
def _cases_of(profile: str) -> dict[str, Case]:
    return {case.id: case for case in load_cases(only=[profile])}


def register(profile: str) -> None:
    step(f"{profile}.sweep")(SweepCases)
    step(f"{profile}.break")(BreakOnce)
