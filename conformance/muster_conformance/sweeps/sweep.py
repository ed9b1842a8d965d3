"""Plays a case once for each of its points, and makes sure of what it finds."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Self

import msgspec

from muster_conformance import profiles
from muster_conformance.catalogue.capabilities import why_not_run
from muster_conformance.catalogue.cases import Case
from muster_conformance.errors import Breached, CaseEnded, Skip
from muster_conformance.scenes.census import Census
from muster_conformance.steps.leaks import find_leak
from muster_conformance.sweeps.likeness import Depth, unlike_points
from muster_conformance.sweeps.play import Play
from muster_conformance.sweeps.points import ERRORS, Fault, Trouble
from muster_conformance.sweeps.rig import Rig
from muster_conformance.sweeps.subject import Subject

_CONFIRMATIONS = 2
_TRIES_TO_STRIKE = 3
# When descriptors run out as it starts a process, Node drops those that it has made, and no program can reach them.
_LEAKY_IN_RUNTIMES = "pipe", "socketpair"


class Finding(msgspec.Struct):
    """When this `fault` strikes in this `case`, this `requirement` is broken. With no fault, it always is."""

    case: Case
    fault: Fault | None
    requirement: str
    message: str
    details: dict[str, str]

    @classmethod
    def of(cls, case: Case, fault: Fault | None, ending: CaseEnded) -> Self:
        assert ending.requirement
        return cls(case, fault, ending.requirement, str(ending), ending.details)

    @property
    def kind(self) -> tuple[str, ...]:
        """Of findings of one kind, only the first is kept."""
        return (self.requirement, self.fault.at.call, self.fault.at.file) if self.fault else (self.requirement,)

    def __str__(self) -> str:
        return f"{self.fault or 'with no trouble at all'}, {self.message}"

    def as_ending(self) -> Breached:
        return Breached(str(self), {"swept case": self.case.id} | self.details, self.requirement)


class Tally(msgspec.Struct):
    """Counts the `plays` in which a fault struck, by trouble, and the faults that were `missed`: their point did not
    come again. The `unsteady` broke a promise once, and not when they were played again.
    """

    plays: Counter[Trouble] = msgspec.field(default_factory=Counter)
    missed: int = 0
    unsteady: list[str] = []


def subject_of(profile: str) -> type[Subject] | None:
    module = profiles.load(profile, "sweeping")
    return module.ProfileSubject if module else None


class Sweep:
    """It tries no point that is like one in `seen`. `may_go_on` is asked before each play."""

    def __init__(self, rig: Rig, kind: type[Subject], may_go_on: Callable[[], bool] = lambda: True) -> None:
        self.tally = Tally()
        self.seen: set[Hashable] = set()
        self._found: set[tuple[str, ...]] = set()
        self._rig = rig
        self._kind = kind
        self._may_go_on = may_go_on

    def control(self, case: Case, start_up: bool = False) -> Play:
        """Plays a case with no fault. Raises `Skip` unless it passes, since a finding would then mean nothing."""
        if skip := why_not_run(case.profile, case.requirements, case.needs, self._rig.greeting):
            raise skip
        play = Play(self._rig, self._kind, case, start_up=start_up)
        if play.new_descriptors > 0 and not (play.ending or start_up):  # some are opened once, and then kept
            play = Play(self._rig, self._kind, case)
        if isinstance(play.ending, Skip):
            raise play.ending
        if play.ending:
            raise FailsUnbroken(case, play.ending)
        return play

    def findings(self, control: Play, troubles: Sequence[Trouble], depth: Depth) -> Iterator[Finding]:
        for trouble in troubles:
            if not self._kind.suits(control.case, trouble):
                continue
            for point in unlike_points(control.events, trouble, depth, self.seen):
                yield from self._try(control, Fault(trouble, point), depth)

    def _try(self, control: Play, fault: Fault, depth: Depth) -> Iterator[Finding]:
        if not self._may_go_on():
            return
        play = Play(self._rig, self._kind, control.case, fault, control)
        if not play.has_struck or isinstance(play.ending, Skip):
            self.tally.missed += 1
            return
        self.tally.plays[fault.trouble] += 1
        if play.ending:
            is_known = Finding.of(control.case, fault, play.ending).kind in self._found
            yield from () if is_known or self._is_obstructed(control, play) else self._confirmed(control, play)
        elif leak := self._leak(control, play):
            yield leak
        elif fault.trouble == "rival" and not fault.until:
            for until in unlike_points(play.rivals_events, "rival", "unlike" if depth == "all" else "few", set()):
                yield from self._try(control, Fault("rival", fault.at, until), depth)

    def _is_obstructed(self, control: Play, play: Play) -> bool:
        """Whether the case itself is in the way at that step, as with a folder where the table should be."""
        if not play.has_reached_conclusion:
            return False
        return bool(Play(self._rig, self._kind, control.case, play.fault, control, last_step=play.step).ending)

    def _confirmed(self, control: Play, play: Play) -> Iterator[Finding]:
        """A finding counts only if it comes again on new processes, so that its fixture fails on every run."""
        fault, ending = play.fault, play.ending
        assert fault and ending
        for _ in range(_CONFIRMATIONS):
            again = self._struck_play(control, fault)
            if not (again and again.ending and again.ending.requirement == ending.requirement):
                self.tally.unsteady.append(f"{control.case.id}: {fault}, {ending}")
                return
        finding = Finding.of(control.case, fault, ending)
        self._found.add(finding.kind)
        yield finding

    def replay(self, control: Play, fault: Fault) -> Finding | None:
        """Plays one fault. Raises `Skip` if its point does not come."""
        play = self._struck_play(control, fault)
        if play is None:
            raise Skip(f"the port has to get as far as {fault.at}, at which the case brings about its trouble")
        if play.ending:
            return None if self._is_obstructed(control, play) else Finding.of(control.case, fault, play.ending)
        return self._leak(control, play)

    def _struck_play(self, control: Play, fault: Fault) -> Play | None:
        plays = (Play(self._rig, self._kind, control.case, fault, control) for _ in range(_TRIES_TO_STRIKE))
        return next((play for play in plays if play.has_struck and not isinstance(play.ending, Skip)), None)

    def _leak(self, control: Play, play: Play) -> Finding | None:
        """REG-50, on the path that the fault opens. A leak on the usual path is left to the cases that look for it."""
        fault, first = play.fault, self._rig.first
        is_judged = fault and fault.trouble in ERRORS and fault.at.call not in _LEAKY_IN_RUNTIMES
        if not is_judged or play.new_descriptors <= max(0, control.new_descriptors):
            return None

        def play_again(_: int) -> None:
            Play(self._rig, self._kind, control.case, fault, control)

        def census() -> Census:
            return {"descriptors": first.descriptors()}

        pid, patience = first.running().greeting.pid, self._rig.launcher.timeout
        if not (leak := find_leak(pid, play_again, census, patience, lambda _: self._kind.most_leaky_plays)):
            return None
        first.retire()
        return Finding(control.case, fault, "REG-50", str(leak), leak.details)


class FailsUnbroken(Skip):
    """The case fails with no fault at all. That is for the case itself to report, unless it breaks an invariant."""

    def __init__(self, case: Case, ending: CaseEnded) -> None:
        super().__init__(f"{case.id} has to pass before it can be swept, and with no trouble at all: {ending}")
        self.ending = ending
