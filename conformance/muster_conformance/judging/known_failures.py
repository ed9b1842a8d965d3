"""A port's list of the cases that it is known to fail. The list is strict, so it can only tell the truth."""

import fnmatch
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from muster_conformance.catalogue.cases import Case, load_cases
from muster_conformance.errors import SuiteError
from muster_conformance.judging.results import Result, Run
from muster_conformance.text import shorten, visible

_HEADING = "# Cases that this port is known to fail: one id or glob on each line."
_PATTERN = re.compile(r"[\w/.+*?!\[\]-]+", re.ASCII)
_USERS_OWN = re.compile(r"\w+/(golden|fuzz)/")


class Entry(NamedTuple):
    place: str
    pattern: str
    line: str

    def matches(self, ids: Collection[str]) -> list[str]:
        return [self.pattern] if self.pattern in ids else fnmatch.filter(ids, self.pattern)

    @property
    def may_be_elsewhere(self) -> bool:
        """Recorded goldens and saved findings are in the user's own files, which this run may not have been given."""
        return bool(_USERS_OWN.match(self.pattern))


def read_known_failures(file: Path) -> list[Entry]:
    try:
        lines = file.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise SuiteError(f"{file}: the file is not UTF-8; save it as UTF-8") from None
    entries = []
    for number, line in enumerate(lines, 1):
        if pattern := line.partition("#")[0].strip():
            if not _PATTERN.fullmatch(pattern):
                problem = "is not one case id or glob. Put each on its own line, and comments behind a #"
                raise SuiteError(f"{file}:{number}: '{visible(shorten(pattern, 80))}' {problem}")
            entries.append(Entry(f"{file}:{number}", pattern, line))
    return entries


def listed_cases(entries: Sequence[Entry], cases: Sequence[Case]) -> dict[str, Entry]:
    """For each listed case, the first entry that matches it."""
    ids = _ids_of(cases)
    return {name: entry for entry in reversed(entries) for name in entry.matches(ids)}


def excuse(result: Result, listed: Mapping[str, Entry]) -> None:
    """Turns the outcome of a listed case into xfailed or xpassed."""
    entry = listed.get(result.id)
    if entry and result.outcome == "passed":
        result.outcome, result.message = "xpassed", f"passes, but is listed as a failure at {entry.place}"
    elif entry and result.outcome != "skipped":
        result.outcome = "xfailed"


def stale_entries(entries: list[Entry], selected: list[Case], paths: Sequence[Path]) -> list[str]:
    """Complaints about entries that match no case. One for a case outside this run's selection is fine."""
    ids = _ids_of(selected)
    unmatched = [entry for entry in entries if not (entry.may_be_elsewhere or entry.matches(ids))]
    ids = _every_id(paths) if unmatched else ids
    return [f"{entry.place}: {entry.pattern} matches no case" for entry in unmatched if not entry.matches(ids)]


def _ids_of(cases: Sequence[Case]) -> Collection[str]:
    return dict.fromkeys(case.id for case in cases)  # a set that keeps their order


def _every_id(paths: Sequence[Path]) -> Collection[str]:
    return _ids_of(load_cases() + (load_cases(paths) if paths else []))


def write_known_failures(file: Path, run: Run, paths: Sequence[Path]) -> None:
    """Lists what failed. What the file says of cases that did not run is kept, and so are its comments on the rest."""
    ran = {result.id for result in run.cases if result.outcome != "skipped"}
    skipped = {result.id for result in run.cases} - ran
    failing = {
        result.id: f"{result.id}  # {', '.join(result.requirements)}"
        for result in run.cases
        if result.outcome in ("failed", "error", "warned")
    }
    lines, listed = [_HEADING], set()
    if file.exists():
        entries = {entry.line: entry for entry in read_known_failures(file)}
        lines, every_id = [], _every_id(paths)
        for line in file.read_text("utf-8-sig").splitlines():
            entry = entries.get(line)
            covered = entry.matches(every_id) if entry else []
            still_true = [name for name in covered if name in failing or name not in ran]
            if still_true == covered and (covered or not entry or entry.may_be_elsewhere):
                lines.append(line)
            else:  # a glob that no longer holds is spelled out, less the cases that this port cannot run
                lines += [failing.get(name, name) for name in still_true if name not in skipped]
            listed.update(still_true)
    lines += [line for name, line in failing.items() if name not in listed]
    file.write_text("".join(line + "\n" for line in lines), "utf-8")
