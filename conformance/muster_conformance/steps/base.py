"""What every step has in common."""

from collections.abc import Callable, Set
from typing import Any, ClassVar, TypeVar

import msgspec

from muster_conformance.scenes import pattern_checks
from muster_conformance.scenes.scene import Scene


class Step(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    do: str = ""

    # Whether the machine's scheduling can decide the outcome, for a port that is not safe from races.
    is_race: ClassVar[bool] = False

    def validate(self, given: Set[str]) -> None:
        """Raises `ValueError` if the step is malformed in a way that its fields' types allow.

        `given` are the fields that the fixture spells out.
        """
        if "expect" in given:
            pattern_checks.check(getattr(self, "expect"), self.expected_shape(), "expect")  # noqa: B009

    def expected_shape(self) -> Any:
        """The type of the value that the field `expect` is matched against, so that a misspelt field can be told."""
        return Any

    def run(self, scene: Scene) -> None:
        """Acts on the scene or observes it, and raises `Mismatch` if the port is at fault."""
        raise NotImplementedError


S = TypeVar("S", bound=type[Step])
STEPS: dict[str, type[Step]] = {}


def refuse_beside(given: Set[str], field: str, *ignored: str) -> None:
    """Raises `ValueError` if a step has `field`, which makes it ignore others that it has too."""
    for name in ignored:
        if field in given and name in given:
            raise ValueError(f"`{name}` would be ignored, since the step has `{field}`")


def step(name: str) -> Callable[[S], S]:
    """Registers the step that a case writes as `{"do": name}`. Its docstring appears in the spec."""

    def register(kind: S) -> S:
        STEPS[name] = kind
        return kind

    return register
