"""Steps that start and kill adapters."""

from muster_conformance.scenes.conversation import MAIN
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps.base import Step, step


@step("start")
class Start(Step):
    """Starts a new process for each name in `adapters`, with `env` added, to last until the case ends. Any that had
    the name is killed.
    """

    adapters: tuple[str, ...] = (MAIN,)
    env: dict[str, str] = {}

    def run(self, scene: Scene) -> None:
        scene.port.start(*self.adapters, env=scene.fill(self.env))


@step("kill")
class Kill(Step):
    """Ends an adapter with SIGKILL."""

    adapter: str = MAIN

    def run(self, scene: Scene) -> None:
        scene.port.kill(self.adapter)
