"""Steps that script the answers to callbacks, and check which were made."""

from collections.abc import Set
from functools import cache
from types import GenericAlias
from typing import Any, Literal

import msgspec

from muster_conformance.adapters.protocol import Message, operation
from muster_conformance.errors import Mismatch
from muster_conformance.scenes import pattern_checks, patterns
from muster_conformance.scenes.callbacks import Held, Script
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps.base import Step, step
from muster_conformance.steps.requests import save_variables


@step("script")
class ScriptCalls(Step):
    """Decides the next `times` callbacks of `op` that fit `when`; null means all. They are answered with
    `result` or `error`, or `then` held or met with a kill. With `effect`, the call takes effect first. A case in which
    no call meets the error or the kill is not judged, unless that is `optional`.
    """

    op: str
    when: Any = {}
    times: int | None = 1
    result: dict[str, Any] | None = None
    error: str | None = None
    then: Literal["answer", "hold", "kill"] = "answer"
    effect: bool = False
    optional: bool = False

    def validate(self, given: Set[str]) -> None:
        pattern_checks.check(self.when, _arguments_of(self.op), "when")
        _check_answer(self.result, self.error)

    def run(self, scene: Scene) -> None:
        fields = {name: scene.fill(getattr(self, name)) for name in Script.__struct_fields__ if name != "is_met"}
        scene.callbacks.scripts.append(Script(**fields))


@step("held")
class AwaitHeld(Step):
    """Waits until a callback of `op` that fits `when` is being held."""

    op: str
    when: Any = {}

    def validate(self, given: Set[str]) -> None:
        pattern_checks.check(self.when, _arguments_of(self.op), "when")

    def run(self, scene: Scene) -> None:
        self.oldest(scene)

    def oldest(self, scene: Scene) -> Held:
        def matching() -> list[Held]:
            held = [held for held in scene.callbacks.held if held.adapter.is_running and held.call.op == self.op]
            return [held for held in held if patterns.fits(scene.fill(self.when), held.call.args)]

        if not scene.port.wait_until(lambda: bool(matching()), scene.launcher.timeout):
            raise Mismatch(f"expected the port to call {self.op}, and it did not")
        return matching()[0]


@step("release")
class Release(AwaitHeld):
    """Answers the oldest such held callback, with `result`, with `error`, or as usual."""

    result: dict[str, Any] | None = None
    error: str | None = None

    def validate(self, given: Set[str]) -> None:
        super().validate(given)
        _check_answer(self.result, self.error)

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

    def validate(self, given: Set[str]) -> None:
        super().validate(given)
        for op in self.ops:
            _arguments_of(op)

    def expected_shape(self) -> Any:
        return _list_of_calls(tuple(self.ops)) if self.ops else Any

    def run(self, scene: Scene) -> None:
        calls = [{"op": call.op, **call.args} for call in scene.callbacks.calls if not self.ops or call.op in self.ops]
        scene.expect(self.expect, calls, "callbacks")
        save_variables(scene, self.save, calls)


def _arguments_of(op: str) -> type[Message]:
    declared = operation(op)
    if declared is None or not declared.is_callback:
        raise ValueError(f"{op!r} is not a callback")
    return declared.args


@cache
def _list_of_calls(ops: tuple[str, ...]) -> Any:
    names = {"op"}.union(*(_arguments_of(op).__struct_encode_fields__ for op in ops))
    return GenericAlias(list, msgspec.defstruct("Call", sorted(names)))


def _check_answer(result: dict[str, Any] | None, error: str | None) -> None:
    if result is not None and error is not None:
        raise ValueError("`result` would be ignored, since the step has `error`")
