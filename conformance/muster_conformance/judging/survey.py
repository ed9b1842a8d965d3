"""Makes every case a test for leaks too (REG-51), at almost no cost.

The port's descriptors and threads are counted after each case. A case that leaves more than it found is a suspect,
until the count comes down again. At the end of the run, the step `survey` has the suspects repeated, and only steady
growth is blamed.
"""

import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple, Protocol

from muster_conformance.adapters.adapter import Adapter
from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import Case, load_cases
from muster_conformance.errors import CaseEnded, Mismatch, NotApplicable
from muster_conformance.scenes.census import count_held, take_census
from muster_conformance.steps.leaks import find_leak

_SURVEYED = "lock", "engine", "dispatcher", "supervisor"  # the other profiles have too many cases that are too quick
_SECONDS_FOR_SUSPECTS = 5  # a port with a collector can have hundreds, none of which leaks


class Player(Protocol):
    launcher: Launcher

    @property
    def adapter(self) -> Adapter: ...
    def judge(self, case: Case) -> object: ...
    def play(self, case: Case) -> None: ...


class _Suspect(NamedTuple):
    seconds: float
    case: Case
    held_before: int


class Survey:
    """The judges of one run share it. Each changes only the entries of its own adapter."""

    def __init__(self) -> None:
        self._profiles_seen: set[str] = set()
        self._held: dict[Adapter, int] = {}
        self._suspects: defaultdict[Adapter, list[_Suspect]] = defaultdict(list)

    def note(self, adapter: Adapter, case: Case, has_passed: bool, seconds: float) -> None:
        """Counts what the port holds after a case."""
        if case.profile not in _SURVEYED or case.is_survey or not adapter.shares_pids:
            return
        self._profiles_seen.add(case.profile)
        if not adapter.is_running or (held := count_held(adapter.greeting.pid)) is None:
            return
        before, self._held[adapter] = self._held.get(adapter, 0), held
        suspects = self._suspects[adapter]
        while suspects and suspects[-1].held_before >= held:
            suspects.pop()
        if held > before and has_passed and not case.is_race:
            suspects.append(_Suspect(seconds, case, before))

    def conclude(self, player: Player, survey: Case) -> None:
        """Raises `Mismatch` if one of the profile's cases leaks, and the survey's own steps do not."""
        if survey.profile not in self._profiles_seen:
            for case in load_cases(only=[survey.profile]):
                if not (case.is_survey or case.is_race):
                    player.judge(case)
        suspects = [each for own in list(self._suspects.values()) for each in own]
        deadline = time.monotonic() + _SECONDS_FOR_SUSPECTS
        for _, case, _ in sorted(suspects, key=lambda suspect: suspect.seconds):
            if case.profile == survey.profile and time.monotonic() < deadline and (leak := _leak_in(case, player)):
                player.adapter.kill()  # or later cases would run out of descriptors
                is_the_adapters = _leak_in(survey, player)
                player.adapter.kill()
                if is_the_adapters:
                    raise NotApplicable("even the plainest case leaks, as it does if `reset` does not close the port")
                raise Mismatch(f"{case.id}, with a `reset` after each round: {leak}", leak.details)


def _leak_in(case: Case, player: Player) -> Mismatch | None:
    with suppress(CaseEnded):  # a case that fails is reported under its own id
        player.play(case)  # which starts an adapter if none runs
        pid = player.adapter.greeting.pid
        return find_leak(pid, lambda _: player.play(case), lambda: take_census(pid), player.launcher.timeout)
    return None
