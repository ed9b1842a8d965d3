"""The step that ends all trouble, and judges what the port still owes."""

from muster.core.invariants import promises
from muster_conformance.errors import AdapterExited
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps.base import Step, step


@step("conclude")
class Conclude(Step):
    """Discards the scripts, answers the held callbacks, and ends every worker. Then it has a dispatcher run its rounds,
    or an engine shut down, and judges INV-6 and INV-9. The case must have released any lock that it holds.
    """

    def run(self, scene: Scene) -> None:
        try:
            self._wind_down(scene)
        except AdapterExited as exited:
            for adapter in scene.port.adapters.values():
                adapter.kill()
            scene.observer.report([promises.death(str(exited))])
            scene.observer.check()

    def _wind_down(self, scene: Scene) -> None:
        callbacks = scene.callbacks
        callbacks.confirm_premises()
        callbacks.scripts.clear()
        while callbacks.held:
            if (held := callbacks.held.pop(0)).adapter.is_running:
                callbacks.answer(held)
        scene.port.settle()
        scene.observer.wind_down()
        scene.observer.at_rest()
