"""The mistakes that a port can make, and what each costs. They are read from each profile's `causes.toml`."""

import fnmatch
import tomllib
from collections.abc import Sequence
from functools import cache
from typing import Literal, get_args

import msgspec

from muster_conformance import profiles

Harm = Literal["data lost", "wrong verdict", "leak", "stall", "other programs", "cosmetic"]
HARMS: tuple[Harm, ...] = get_args(Harm)  # the worst comes first


class Mistake(msgspec.Struct, forbid_unknown_fields=True):
    """One way to break a requirement.

    Each requirement has one under its own id, which explains its cases. One that is called `ID/name` is narrower, and
    takes that one's place for its `cases`. Among those may be cases of other requirements, which it explains once its
    own have failed too. `slip` says how an adapter can bring about the same failures by itself.
    """

    harm: Harm
    symptom: str
    cases: list[str] = []
    slip: str = ""


class Causes(msgspec.Struct):
    """`beside_others` are the cases that arise only beside a hand edit or another writer's dialect."""

    beside_others: list[str]
    mistakes: dict[str, Mistake]


@cache
def causes() -> Causes:
    found = Causes([], {})
    for folder in *(profiles.FOLDER / profile for profile in profiles.NAMES), profiles.FOLDER:
        data = tomllib.loads((folder / "causes.toml").read_text("utf-8"))
        found.beside_others += data.pop("beside_others")
        found.mistakes |= msgspec.convert(data, dict[str, Mistake])
    return found


def requirement_of(mistake: str) -> str:
    return mistake.partition("/")[0]


def matches(case: str, globs: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(case, glob) for glob in globs)


def arises_in_own_use(case: str) -> bool:
    """Whether a port meets this case by itself, crashes and races included."""
    return not matches(case, causes().beside_others)


def mistakes_shown_by(case: str, cited: Sequence[str]) -> list[str]:
    """The mistakes that may fail a case: those of each requirement that it cites, and then any that span them."""
    narrower = [name for name, mistake in causes().mistakes.items() if matches(case, mistake.cases)]
    own = [
        name
        for requirement in cited
        if requirement in causes().mistakes
        for name in [name for name in narrower if requirement_of(name) == requirement] or [requirement]
    ]
    return own + [name for name in narrower if name not in own]
