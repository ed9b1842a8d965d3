"""What a run found. Every report is drawn from these values, and `--json` writes them as they are."""

from collections import Counter
from typing import Literal, get_args

import msgspec

from muster_conformance.adapters.protocol import Greeting

Outcome = Literal["passed", "failed", "warned", "error", "skipped", "xfailed", "xpassed"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
FAILING: tuple[Outcome, ...] = ("failed", "error", "xpassed")


class Result(msgspec.Struct, kw_only=True):
    id: str
    profile: str
    requirements: list[str]
    outcome: Outcome
    about: str = ""
    message: str = ""
    details: dict[str, str] = {}
    repeat: str = ""
    seconds: float = 0


class Run(msgspec.Struct, kw_only=True):
    """`problems` concern the run as a whole, and each of them fails it."""

    format: Literal[1] = 1
    adapter: Greeting
    command: list[str]
    strict: bool
    seconds: float
    problems: list[str] = []
    cases: list[Result]

    @property
    def counts(self) -> Counter[Outcome]:
        return Counter(result.outcome for result in self.cases)

    @property
    def has_failed(self) -> bool:
        return bool(self.problems) or any(result.outcome in FAILING for result in self.cases)
