"""The one shape of a fuzzer. A profile's `fuzz` module lists its subclasses of `Model` in `MODELS`."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, NamedTuple, ParamSpec, TypedDict, Unpack

import msgspec

from muster.core.refusal import Refusal
from muster_conformance.adapters.protocol import Greeting, Message, operation_for
from muster_conformance.fuzz.draw import Draw
from muster_conformance.scenes.variables import CONSTANTS
from muster_conformance.steps import STEPS, Step
from muster_conformance.steps.requests import Request

NOW: int = CONSTANTS["now"]
PATH = "${path}"

Action = Callable[[Draw], None]
P = ParamSpec("P")


class Setting(NamedTuple):
    """What a run gives every model: the adapter's greeting, and the lines of the user's own tables."""

    greeting: Greeting
    corpus: list[bytes]


class Check(NamedTuple):
    """One step of a case, and what it means if that step fails.

    `rule` is the requirement that the step tests; a step that only prepares has none. A step that judges several
    rules names the broken one in its `Mismatch`. `features` are the requirements on which the step's input leans,
    such as the one on line ends if the table has a CR. Those that survive shrinking are the likely cause.
    """

    step: Step
    rule: str | None = None
    features: Iterable[str] = ()
    needs: Iterable[str] = ()


class Handling(TypedDict, total=False):
    """The fields of a request's step, beside its arguments. spec/cases.md explains them."""

    expect: Any
    refused: list[str]
    or_refused: list[str]
    killed: bool
    save: dict[str, str]
    on: str
    begin: str


class Model:
    """Writes one example: a case whose steps carry out drawn actions, and expect what the core says must follow.

    The example depends on nothing but the setting and the draw, so the same choices write it again.
    """

    rule: ClassVar[str]  # blamed when a step that has no rule of its own fails
    needs: ClassVar[tuple[str, ...]] = ()  # the model is left out unless the adapter declares all of these
    share: ClassVar[float] = 1  # of the time, beside the other models
    independent: ClassVar[bool] = False  # the steps with a rule change nothing, so a finding keeps just one of them

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.has = setting.greeting.declares
        self.table: str | None = None
        self.checks: list[Check] = []

    def run(self, draw: Draw) -> None:
        """Writes the example: sets `table` if it needs one, and adds steps, itself or through `act`."""
        raise NotImplementedError

    def actions(self) -> Mapping[Action, float]:
        """Lists every action, always in one order, with its weight. One that cannot be taken now has the weight 0."""
        raise NotImplementedError

    def act(self, draw: Draw, least: int, most: int) -> None:
        """Takes several actions. If shrinking has made one impossible, it is left out."""
        for each in draw.several(least, most):
            actions, weights = zip(*self.actions().items(), strict=True)
            if any(weights) and weights[chosen := each.below(len(actions), weights)]:
                actions[chosen](each)

    def do(self, step: Step, rule: str | None = None, features: Iterable[str] = (), needs: Iterable[str] = ()) -> None:
        """Adds a step. The parameters are those of `Check`."""
        step.do = step.do or _name_of(type(step))
        self.checks.append(Check(step, rule, features, needs))

    def ask(
        self,
        message: Message,
        rule: str | None = None,
        features: Iterable[str] = (),
        needs: Iterable[str] = (),
        **handling: Unpack[Handling],
    ) -> None:
        """Adds the step that sends a request."""
        self.do(request(message, **handling), rule, features, needs)


def request(message: Message, **handling: Unpack[Handling]) -> Request:
    """Makes the step that sends a request. An argument that has its default, or its own variable, is left unsaid."""
    arguments = {name: value for name, value in as_fixture(message).items() if value != variable(name)}
    return Request(do=_name_of(type(message)), args=arguments, **handling)


def refusal_of(function: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> Refusal | None:
    """Calls a function of the core, and gives its refusal if it refuses."""
    try:
        function(*args, **kwargs)
    except Refusal as refusal:
        return refusal
    return None


def variable(name: str) -> Any:
    """Stands for one of the case's variables, in a field of any type."""
    return f"${{{name}}}"


def as_fixture(step: Step | Message) -> dict[str, Any]:
    """Writes a step or a request's arguments as a fixture would, with no field that has its default."""
    defaults = _defaults(type(step))
    fields = sorted(msgspec.to_builtins(step).items(), key=lambda field: field[0] != "do")
    return {name: value for name, value in fields if name not in defaults or value != defaults[name]}


@cache
def _defaults(kind: type[msgspec.Struct]) -> dict[str, Any]:
    return {
        field.encode_name: field.default_factory() if callable(field.default_factory) else field.default
        for field in msgspec.structs.fields(kind)
        if not field.required
    }


@cache
def _name_of(kind: type[Step | Message]) -> str:
    if issubclass(kind, Message):
        return operation_for(kind).name
    return next(name for name, registered in STEPS.items() if registered is kind)
