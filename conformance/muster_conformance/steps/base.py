"""What every step has in common."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from muster_conformance.scenes.scene import Scene


class Step(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    do: str

    def run(self, scene: Scene) -> None:
        """Acts on the scene or observes it, and raises `Mismatch` if the port is at fault."""
        raise NotImplementedError


S = TypeVar("S", bound=type[Step])
STEPS: dict[str, type[Step]] = {}


def step(name: str) -> Callable[[S], S]:
    """Registers the step that a case writes as `{"do": name}`. Its docstring appears in the spec."""

    def register(kind: S) -> S:
        STEPS[name] = kind
        return kind

    return register
