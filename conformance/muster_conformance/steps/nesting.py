"""Steps that run other steps."""

from collections.abc import Set
from typing import Any

from muster_conformance.errors import Mismatch
from muster_conformance.scenes import templates
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps.base import Step, step
from muster_conformance.steps.polling import eventually
from muster_conformance.steps.requests import parse_step


class Nesting(Step, kw_only=True):
    steps: list[dict[str, Any]]

    def validate(self, given: Set[str]) -> None:
        for index, raw in enumerate(self.steps):
            try:
                parse_step(raw).validate(raw.keys())
            except ValueError as error:
                raise ValueError(f"steps[{index}]: {error}") from None

    def run_steps(self, scene: Scene, **variables: str) -> None:
        for raw in templates.fill(self.steps, variables, final=False):
            parse_step(raw).run(scene)


@step("until")
class Until(Nesting, kw_only=True):
    """Repeats `steps`, which only look, until they hold. That may take `ms` more than the time for one reply. If it is
    `optional`, the case goes on even if they never do.
    """

    ms: int = 0
    optional: bool = False

    def run(self, scene: Scene) -> None:
        def holds() -> bool:
            try:
                self.run_steps(scene)
            except Mismatch:
                return False
            return True

        with scene.transcript.paused():
            has_held = eventually(scene, holds, scene.launcher.timeout + self.ms / 1000)
        if not (has_held or self.optional):
            scene.transcript.note(f"wait for {scene.launcher.timeout + self.ms / 1000:g} s")
            self.run_steps(scene)
