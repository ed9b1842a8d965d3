"""Steps that script the answers to callbacks, and check which were made."""

from typing import Any, Literal

from muster_conformance.errors import Mismatch
from muster_conformance.scenes import patterns
from muster_conformance.scenes.callbacks import Held, Script
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps.base import Step, step
from muster_conformance.steps.requests import save_variables


@step("script")
class ScriptCalls(Step):
    """Decides the next `times` callbacks of `op` that fit `when`; null means all. They are answered with
    `result` or `error`, or `then` held or met with a kill. With `effect`, the call takes effect first.
    """

    op: str
    when: Any = {}
    times: int | None = 1
    result: dict[str, Any] | None = None
    error: str | None = None
    then: Literal["answer", "hold", "kill"] = "answer"
    effect: bool = False

    def run(self, scene: Scene) -> None:
        fields = {name: scene.fill(getattr(self, name)) for name in Script.__struct_fields__}
        scene.callbacks.scripts.append(Script(**fields))


@step("held")
class AwaitHeld(Step):
    """Waits until a callback of `op` that fits `when` is being held."""

    op: str
    when: Any = {}

    def run(self, scene: Scene) -> None:
        self.oldest(scene)

    def oldest(self, scene: Scene) -> Held:
        def matching() -> list[Held]:
            held = [held for held in scene.callbacks.held if held.adapter.is_running and held.call.op == self.op]
            return [held for held in held if patterns.fits(scene.fill(self.when), held.call.args)]

        if not scene.wait_until(lambda: bool(matching()), scene.launcher.timeout):
            raise Mismatch(f"expected the port to call {self.op}, and it did not")
        return matching()[0]


@step("release")
class Release(AwaitHeld):
    """Answers the oldest such held callback, with `result`, with `error`, or as usual."""

    result: dict[str, Any] | None = None
    error: str | None = None

    def run(self, scene: Scene) -> None:
        held = self.oldest(scene)
        scene.callbacks.held.remove(held)
        scene.callbacks.answer(held, scene.fill(self.result), scene.fill(self.error))


@step("calls")
class CheckCalls(Step):
    """Matches the callbacks so far against `expect`: the arguments of each, with its `op` among them. A list
    of `ops` narrows them down, and `save` works as for a request.
    """

    expect: Any
    ops: list[str] = []
    save: dict[str, str] = {}

    def run(self, scene: Scene) -> None:
        calls = [{"op": call.op, **call.args} for call in scene.callbacks.calls if not self.ops or call.op in self.ops]
        scene.expect(self.expect, calls, "callbacks")
        save_variables(scene, self.save, calls)
