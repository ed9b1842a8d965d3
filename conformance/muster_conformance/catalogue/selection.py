"""Which cases a run is asked to judge."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from muster_conformance.catalogue.cases import Case, is_selected, load_cases
from muster_conformance.catalogue.causes import matches
from muster_conformance.errors import SuiteError


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """The options `--cases`, `--profile`, `-k`, `--skip` and `--shard`."""

    paths: Sequence[Path] = ()
    profiles: Sequence[str] = ()
    keywords: Sequence[str] = ()
    skipped: Sequence[str] = ()
    shard: str = "1/1"

    @property
    def is_whole(self) -> bool:
        """Whether the run has every case of the profiles that it judges."""
        return not self.paths and not self.keywords and self.shard == "1/1"

    @property
    def command(self) -> list[str]:
        """The first words of a command that runs cases from the same files."""
        return ["muster", "check", *(word for path in self.paths for word in ("--cases", str(path)))]

    def load(self) -> list[Case]:
        """The cases, with those that `--skip` leaves out. An option that selects nothing is a mistake."""
        cases = load_cases(self.paths, self.profiles, self.keywords)
        for keyword in self.keywords:
            if not any(is_selected(case.id, case.requirements, [keyword]) for case in cases):
                raise SuiteError(f"-k {keyword} selects no case. It takes a part of a case id, or an id such as REG-12")
        for glob in self.skipped:
            if not _matches_any(glob, cases) and not _matches_any(glob, load_cases()):
                raise SuiteError(f"--skip {glob} matches no case. It takes a whole id, or a glob such as 'lock/race/*'")
        for profile in self.profiles:
            if not any(case.profile == profile and not self.skips(case) for case in cases):
                raise SuiteError(f"the profile {profile} is named, but none of its cases is selected")
        cases = self._shard_of(cases)
        if all(map(self.skips, cases)):
            raise SuiteError("no case is selected")
        return cases

    def skips(self, case: Case) -> bool:
        return matches(case.id, self.skipped)

    def asks_for(self, profile: str, declared: Sequence[str]) -> bool:
        """Of the suite's own cases, a run is asked for those of the profiles that are named, or else declared."""
        return bool(self.paths) or profile in (self.profiles or declared)

    def _shard_of(self, cases: list[Case]) -> list[Case]:
        """The cases are dealt out in turn, so that slow neighbours are spread."""
        found = re.fullmatch("([0-9]{1,9})/([0-9]{1,9})", self.shard)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise SuiteError(f"{self.shard!r} is not a shard; write I/N, with I from 1 to N, such as 2/4")
        return cases[int(found[1]) - 1 :: int(found[2])]


def _matches_any(glob: str, cases: Sequence[Case]) -> bool:
    return any(matches(case.id, [glob]) for case in cases)
