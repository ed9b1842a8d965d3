"""The requirements, read from the chapters that state them."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from muster.core import spec
from muster_conformance import profiles

_SECTION = re.compile(
    r"^### ([A-Z]{3}-[0-9]+) \((MUST|SHOULD|extension [a-z-]+)\): (.+)\n((?:(?!#{1,3} ).*\n)*)", re.MULTILINE
)


class Requirement(NamedTuple):
    id: str
    level: str
    title: str
    text: str
    chapter: str

    @property
    def extension(self) -> str | None:
        return self.level.partition(" ")[2] or None

    @property
    def heading(self) -> str:
        return f"{self.id} ({self.level}): {self.title}"


def without_markup(text: str) -> str:
    """A terminal draws no diagram, and a link leads nowhere from a report. A sequence diagram becomes a list."""
    text = re.sub(r"```mermaid\nsequenceDiagram\n([^`]*)```\n", lambda found: _sequence_as_text(found[1]), text)
    return re.sub(r"<!--.*-->\n|```mermaid[^`]*```\n+|\[([^][]+)]\([^)]+\)", r"\1", text)


def _sequence_as_text(diagram: str) -> str:
    names = dict(re.findall(r"participant (\w+) as (.+)", diagram))
    lines = []
    for sender, receiver, words in re.findall(r"^ *(?:Note over )?(\w+)(?:-+>>(\w+))?: (.+)", diagram, re.MULTILINE):
        who = " → ".join(names.get(name, name) for name in (sender, receiver) if name)
        lines.append(f"    {who}: {words}\n")
    return "".join(lines)


def is_advisory(cited: Iterable[str]) -> bool:
    """A failure cannot be pinned on a MUST if the case also relies on a SHOULD."""
    return any(name in requirements() and requirements()[name].level == "SHOULD" for name in cited)


def in_spec_order(names: Iterable[str]) -> list[str]:
    """Each id once. One that this version does not know, from a stored run, comes last."""
    places = {name: place for place, name in enumerate(requirements())}
    return sorted(set(names), key=lambda name: (places.get(name, len(places)), name))


@cache
def requirements() -> dict[str, Requirement]:
    found = {}
    for chapter in *profiles.NAMES, "invariants":
        for name, level, title, text in _SECTION.findall((spec.FOLDER / f"{chapter}.md").read_text("utf-8")):
            found[name] = Requirement(name, level, title, without_markup(text).strip(), chapter)
    return found
