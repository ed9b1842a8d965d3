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


@cache
def requirements() -> dict[str, Requirement]:
    found = {}
    for profile in profiles.NAMES:
        chapter = spec.FOLDER / f"{profile}.md"
        if chapter.exists():
            for name, level, title, text in _SECTION.findall(chapter.read_text("utf-8")):
                prose = re.sub(r"<!--.*-->\n|```mermaid[^`]*```\n", "", text).strip()
                prose = re.sub(r"\[([^]]+)]\([^)]+\)", r"\1", prose)  # a link leads nowhere from a report
                found[name] = Requirement(name, level, title, prose, profile)
    return found
