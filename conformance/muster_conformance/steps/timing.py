"""Steps that do to a port's time what a real machine does: they let it pass, pause the port, or step its wall clock."""

import signal
import time
from contextlib import ExitStack
from typing import Any, Literal

from muster_conformance.scenes.conversation import MAIN
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.wall_clock import an_hour_behind
from muster_conformance.steps.base import Step, step
from muster_conformance.steps.nesting import Nesting


@step("linger")
class Linger(Step):
    """Gives the port `ms` in which to do wrong. A correct port passes however short or long that turns out to be."""

    ms: int = 50

    def run(self, scene: Scene) -> None:
        scene.port.pause(self.ms / 1000)


@step("pause")
class Pause(Nesting, kw_only=True):
    """Stops the adapter's process group as Ctrl-Z would, runs `steps`, which must need no adapter, and continues it
    `ms` later.
    """

    ms: int
    steps: list[dict[str, Any]] = []

    def run(self, scene: Scene) -> None:
        scene.port.need_shared_pids()
        adapter = scene.port.adapters[MAIN]
        scene.transcript.note(f"the port is stopped for {self.ms} ms")
        adapter.signal(signal.SIGSTOP)
        try:
            self.run_steps(scene)
            time.sleep(self.ms / 1000)
        finally:
            adapter.signal(signal.SIGCONT)


@step("wall-clock")
class StepWallClock(Step):
    """Steps the real wall clock of the port's process `to` an hour `behind`, or from there to the `true` time. Its
    monotonic clock, and any that the adapter gives it, go on as before.
    """

    to: Literal["behind", "true"]

    def run(self, scene: Scene) -> None:
        scene.port.need_shared_pids()
        shift = scene.part(_shift)
        shift.close()
        if self.to == "behind":
            shift.enter_context(an_hour_behind(scene.variables["main.pid"]))
        scene.transcript.note(f"the port's wall clock steps an hour {'back' if self.to == 'behind' else 'ahead'}")


def _shift(scene: Scene) -> ExitStack:
    return scene.cleanup.enter_context(ExitStack())
