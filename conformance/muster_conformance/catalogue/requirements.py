"""The requirements, read from the chapters that state them."""

import re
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
    profile: str

    @property
    def extension(self) -> str | None:
        return self.level.partition(" ")[2] or None

    @property
    def heading(self) -> str:
        return f"{self.id} ({self.level}): {self.title}"


def without_markup(text: str) -> str:
    """A terminal draws no diagram, and a link leads nowhere from a report."""
    return re.sub(r"<!--.*-->\n|```mermaid[^`]*```\n+|\[([^][]+)]\([^)]+\)", r"\1", text)


def unknown_names(declared: list[str]) -> list[str]:
    """The profiles, capabilities and extensions that no chapter knows, which are probably misspelt."""
    chapters = (chapter.read_text("utf-8") for chapter in spec.FOLDER.glob("*.md"))
    rows = (
        row for chapter in chapters for row in re.findall(r"^\| (`[^|]*)", chapter.partition("## The adapter")[2], re.M)
    )
    known = {
        *profiles.NAMES,
        *re.findall("`([^`]+)`", " ".join(rows)),
        *(each.extension for each in requirements().values()),
    }
    return [name for name in declared if name not in known]


@cache
def requirements() -> dict[str, Requirement]:
    found = {}
    for profile in profiles.NAMES:
        for name, level, title, text in _SECTION.findall((spec.FOLDER / f"{profile}.md").read_text("utf-8")):
            found[name] = Requirement(name, level, title, without_markup(text).strip(), profile)
    return found
