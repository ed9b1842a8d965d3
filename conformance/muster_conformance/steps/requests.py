"""Steps that send a request and judge its reply."""

from collections.abc import Set
from typing import Any

import msgspec

from muster.core.refusal import Code
from muster_conformance import profiles
from muster_conformance.adapters import integers
from muster_conformance.adapters.protocol import IGNORED, UNSAVED, Operation, is_refusal_among, operation
from muster_conformance.errors import Allowed, Mismatch, SuiteError
from muster_conformance.scenes.conversation import MAIN, Pending, describe
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps.base import STEPS, Step, refuse_beside, step

_CODES = {*Code, IGNORED, UNSAVED}


class Judged(Step, kw_only=True):
    """A step that waits for a reply. Unless it says otherwise, any result will do."""

    expect: Any = {}
    refused: list[str] = []
    or_refused: list[str] = []
    killed: bool = False
    save: dict[str, str] = {}

    def validate(self, given: Set[str]) -> None:
        super().validate(given)
        if self.refused and self.expect != {}:
            refuse_beside(given, "refused", "expect")
        if self.refused:
            refuse_beside(given, "refused", "save")
        if self.killed:
            refuse_beside(given, "killed", "expect", "refused", "or_refused", "save")
        for code in self.refused + self.or_refused:
            if code not in _CODES:
                raise ValueError(f"no chapter has the code {code!r}")

    def judge(self, scene: Scene, pending: Pending) -> None:
        reply, op = scene.port.finish(pending), pending.op.name
        if self.killed:
            if reply is not None:
                raise Mismatch(f"{op}: expected the callback at which to crash, got {describe(reply)}")
        elif reply and is_refusal_among(reply.refused, self.or_refused):
            raise Allowed(f"{op} was refused")
        elif self.refused:
            if not reply or not is_refusal_among(reply.refused, self.refused):
                raise Mismatch(f"{op}: expected the refusal {' or '.join(self.refused)}, got {describe(reply)}")
        elif not reply or reply.result is None:
            raise Mismatch(f"{op}: expected a result, got {describe(reply)}")
        else:
            scene.expect(self.expect, reply.result, "result")
            save_variables(scene, self.save, reply.result)


class Request(Judged, kw_only=True):
    """Any step whose `do` is the name of a request."""

    args: dict[str, Any] = {}
    on: str = MAIN
    begin: str | None = None

    def validate(self, given: Set[str]) -> None:
        if self.begin:
            refuse_beside(given, "begin", "expect", "refused", "or_refused", "killed", "save")
        super().validate(given)
        for field in msgspec.structs.fields(self._declared().args):
            # A value with a variable in it has no type until the case runs.
            if field.encode_name in self.args and "${" not in repr(value := self.args[field.encode_name]):
                try:
                    msgspec.convert(value, field.type)
                except msgspec.ValidationError as error:
                    raise ValueError(f"args.{field.encode_name}: {error}") from None

    def expected_shape(self) -> Any:
        return self._declared().result

    def _declared(self) -> Operation:
        declared = operation(self.do)
        assert declared
        return declared

    def run(self, scene: Scene) -> None:
        pending = scene.port.begin(self.do, scene.fill(self.args), self.on)
        if self.begin:
            scene.port.begun[self.begin] = pending
        else:
            self.judge(scene, pending)


@step("await")
class Await(Judged, kw_only=True):
    """Judges the reply to the request that began as `request`. With `waiting`, checks that none has come."""

    request: str
    waiting: bool = False

    def validate(self, given: Set[str]) -> None:
        if self.waiting:
            refuse_beside(given, "waiting", "expect", "refused", "or_refused", "killed", "save")
        super().validate(given)

    def run(self, scene: Scene) -> None:
        if (pending := scene.port.begun.get(self.request)) is None:
            raise SuiteError(f"no request began as {self.request}")
        if not self.waiting:
            self.judge(scene, pending)
        elif pending.reply:
            raise Mismatch(f"{pending.op.name}: expected it to wait, got {describe(pending.reply)}")


@step("settle")
class Settle(Step):
    """Waits until no adapter will do anything more by itself."""

    def run(self, scene: Scene) -> None:
        scene.port.settle()


def save_variables(scene: Scene, wanted: dict[str, str], source: Any) -> None:
    """Sets each variable from a dotted path into `source`, such as `rows.0.wid`."""
    for variable, path in wanted.items():
        value = source
        try:
            for key in path.split("."):
                value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError):
            raise Mismatch(f"expected something at {path}, got nothing") from None
        scene.variables[variable] = value


def parse_step(raw: dict[str, Any]) -> Step:
    name = str(raw.get("do"))
    declared = None if name in STEPS else operation(name)
    if declared and not declared.is_callback:
        request = msgspec.convert(raw, Request)
        if unknown := request.args.keys() - declared.args.__struct_encode_fields__:
            raise ValueError(f"{name} has no argument {min(unknown)}")
        return request
    for part in "steps", "sweeping":
        if name not in STEPS:
            profiles.load(name.partition(".")[0], part)
    if name not in STEPS:
        raise ValueError(f"{name!r} is neither a step nor a request")
    return integers.convert(raw, STEPS[name])
