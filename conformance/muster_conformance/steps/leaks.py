"""Repeats a scenario, and blames the port if what it holds grows with every repetition.

A pool fills and then stays full, and a collector lets garbage gather and then frees it. Either way the growth stops. So
the rounds go on only while something still grows: a few for most ports, and hundreds before one is blamed.
"""

import time
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path

from muster_conformance.errors import Mismatch
from muster_conformance.scenes.census import Census, Kind, open_files, take_census
from muster_conformance.scenes.conversation import MAIN
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps.base import Step, step
from muster_conformance.steps.nesting import Nesting

# REG-50. On macOS, that is all the descriptors that a process has unless it asks for more.
MOST_KEPT = 256

_ROUNDS_BETWEEN_COUNTS = 3
_STEADY_GROWTH = 2  # between two counts; one more may be a descriptor that is just being closed
_LOOK_SECONDS = 0.05
_FREED_LATE: set[Kind] = {"descriptors", "threads"}


def find_leak(
    pid: int,
    play: Callable[[int], None],
    census: Callable[[], Census],
    patience: float,
    most_rounds: Callable[[Kind], int] = lambda _: MOST_KEPT,
) -> Mismatch | None:
    """Plays rounds, and describes what leaks. The port has `patience` seconds after the last to free what it holds."""
    rounds, first, last = _steady_growth(play, census, most_rounds)
    if not last:
        return None
    deadline = time.monotonic() + patience
    while last.keys() <= _FREED_LATE and time.monotonic() < deadline:
        now = census()
        if all(now[kind] - first[kind] < (last[kind] - first[kind]) / 2 for kind in last):
            return None
        time.sleep(_LOOK_SECONDS)
    growth = ", and ".join(f"its {kind} from {first[kind]} to {last[kind]}" for kind in last)
    commonest = "\n".join(f"{times:>4} {target}" for target, times in open_files(pid).most_common(3))
    details = {"most of its descriptors": commonest} if "descriptors" in last and commonest else {}
    return Mismatch(f"in {rounds} rounds of the same steps, the port has raised {growth}", details)


def _steady_growth(
    play: Callable[[int], None], census: Callable[[], Census], most_rounds: Callable[[Kind], int]
) -> tuple[int, Census, Census]:
    """Plays numbered rounds while anything grows. Gives how many, and the first and last counts of what leaks."""
    play(0)  # whatever is opened once, and then kept
    first = last = census()
    growing = set(first)
    for rounds in count(1):
        play(rounds)
        if rounds % _ROUNDS_BETWEEN_COUNTS == 0:
            before, last = last, census()
            growing = {kind for kind in growing if last[kind] - before[kind] >= _STEADY_GROWTH}
            leaking = {kind for kind in growing if rounds >= most_rounds(kind) or last[kind] - first[kind] > MOST_KEPT}
            if leaking or not growing:
                break
    return rounds, _only(leaking, first), _only(leaking, last)


def _only(kinds: Iterable[Kind], census: Census) -> Census:
    return {kind: census[kind] for kind in sorted(kinds)}


@step("leaks")
class CheckLeaks(Nesting, kw_only=True):
    """Runs `steps` again and again, each time with a new name in `${round}`, for as long as the port's descriptors,
    threads, child processes or files grow. They must stop growing within 256 rounds, and by 256. The files that count
    are those in the case's folder whose names fit the glob `files`.
    """

    files: str = "*"

    def folder(self, scene: Scene) -> Path:
        return scene.folder.path(".")

    def most_rounds(self, kind: Kind) -> int:
        return MOST_KEPT

    def run(self, scene: Scene) -> None:
        scene.port.need_shared_pids()
        pid = scene.variables["main.pid"]

        def play(number: int) -> None:
            self.run_steps(scene, round=f"W{number}")

        def census() -> Census:
            return take_census(pid, self.folder(scene), self.files)

        if leak := find_leak(pid, play, census, scene.launcher.timeout, self.most_rounds):
            scene.cleanup.callback(scene.port.adapters[MAIN].kill)  # or later cases would run out of descriptors
            raise leak


@step("survey")
class SurveyLeaks(Step):
    """Ends a case that runs after all others, and judges those of its profile for leaks, as `leaks` would. If none of
    them has run, all do now. It does not apply if the steps before it leak too, from one `reset` to the next.
    """

    def run(self, scene: Scene) -> None:
        scene.port.need_shared_pids()  # the judge does the rest, since that takes scenes of its own
