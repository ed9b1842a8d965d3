"""What the fuzzer's generators share: dice, and a case that is written step by step."""

from random import Random
from typing import Any

from muster_conformance.fuzz.targets import Check


def some(dice: Random, **choices: list[Any]) -> dict[str, Any]:
    """About a third of the names, each with one of its values."""
    return {name: dice.choice(values) for name, values in choices.items() if values and dice.random() < 0.35}


class Script:
    def __init__(self) -> None:
        self.checks: list[Check] = []

    def do(self, name: str, rule: str | None = None, **fields: Any) -> None:
        self.checks.append(Check({"do": name, **fields}, rule))

    def begin(self, request: str, until: str, **args: Any) -> None:
        """Sends a request, under the name `held`, and keeps it waiting for the host's call `until`."""
        self.do("script", op=f"dispatcher.{until}", then="hold")
        self.do(f"dispatcher.{request}", args=args, begin="held")
        self.do("held", op=f"dispatcher.{until}")
