"""What a run found. Every report is drawn from these values, and `--json` writes them as they are."""

from typing import Literal

import msgspec

from muster_conformance.adapters.protocol import Greeting
from muster_conformance.catalogue.causes import Harm

Outcome = Literal["passed", "failed", "warned", "error", "skipped", "xfailed", "xpassed"]
FAILING: tuple[Outcome, ...] = ("failed", "error", "xpassed")

Verdict = Literal["conforms", "incomplete", "fails"]

# How the message begins of a case that is not even tried, since one of its requests always hangs.
WOULD_HANG = "not run: the adapter hung"


class Result(msgspec.Struct, kw_only=True):
    """How one case ended.

    A skipped case is not `applicable` if it is about something optional that the port lacks; otherwise its `message`
    says what would let it be judged. `excused` is the outcome that the user has accepted, by a list of known failures,
    `--skip` or `--allow-incomplete`. An error that `breaks_protocol` is the adapter's, and not the port's.
    """

    id: str
    profile: str
    requirements: list[str]
    outcome: Outcome
    applicable: bool = True
    excused: Outcome | None = None
    about: str = ""
    breaks_protocol: bool = False
    message: str = ""
    details: dict[str, str] = {}
    repeat: str = ""
    seconds: float = 0

    @property
    def is_unjudged(self) -> bool:
        return self.outcome == "skipped" and self.applicable

    @property
    def label(self) -> str:
        """The outcome as reports count it."""
        return self.outcome if self.applicable else "not applicable"


class Cause(msgspec.Struct, kw_only=True):
    """One likely mistake, and the failed `cases` that it explains. The first of them shows it best.

    `own_use` is false if they arise only beside a hand edit or another writer's dialect. `slip` says how the adapter,
    and not the port, may be at fault. `harm` is null if the adapter broke the protocol, which hides what the port does.
    """

    requirement: str
    harm: Harm | None
    symptom: str
    own_use: bool
    slip: str = ""
    cases: list[str]
    repeat: str = ""


class Run(msgspec.Struct, kw_only=True):
    """`verdicts` are by profile, and hold only for the cases selected unless the run is `whole`. `causes` are ranked,
    the worst first. Each of the `problems` fails the run, and each of the `obstacles` kept it from doing its job.
    `spec` is the version that the port was judged by.
    """

    format: Literal[1] = 1
    spec: str | None = None
    adapter: Greeting
    command: list[str]
    strict: bool
    whole: bool = True
    seconds: float
    verdicts: dict[str, Verdict] = {}
    causes: list[Cause] = []
    problems: list[str] = []
    obstacles: list[str] = []
    cases: list[Result]

    def cases_of(self, profile: str) -> list[Result]:
        return [result for result in self.cases if result.profile == profile]
