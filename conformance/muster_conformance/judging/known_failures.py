"""A port's list of the cases that it is known to fail. The list is strict, so it can only tell the truth."""

import fnmatch
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, cast
from urllib.parse import quote, unquote

from muster_conformance.catalogue.cases import Case, load_cases
from muster_conformance.errors import SuiteError
from muster_conformance.judging.results import WOULD_HANG, Result, Run
from muster_conformance.judging.verdicts import leaves_a_gap
from muster_conformance.text import shorten, visible

# With no marker a case fails. An `unjudged` one cannot run, and a `flaky` one may go any way.
Marker = Literal["", "unjudged", "flaky"]

_HEADING = "# Cases that this port is known to fail: one id or glob on each line."
_ENTRY = re.compile(r"(?:(?P<marker>(?i:unjudged|flaky)):?\s+)?(?P<pattern>[\w/.+*?!%~\[\]-]+)", re.ASCII)
_USERS_OWN = re.compile(r"\w+/(golden|fuzz|explore)/")


class Entry(NamedTuple):
    place: str
    marker: Marker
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
        if text := line.partition("#")[0].strip():
            if not (found := _ENTRY.fullmatch(text)):
                problem = "is not one case id or glob, with `flaky` or `unjudged` before it or nothing"
                advice = "Put each on its own line, and comments behind a #"
                raise SuiteError(f"{file}:{number}: '{visible(shorten(text, 80))}' {problem}. {advice}")
            marker = cast(Marker, (found["marker"] or "").lower())
            entries.append(Entry(f"{file}:{number}", marker, unquote(found["pattern"]), line))
    return entries


def listed_cases(entries: Sequence[Entry], cases: Sequence[Case]) -> dict[str, list[Entry]]:
    """For each listed case, the entries that match it."""
    ids = _ids_of(cases)
    listed: dict[str, list[Entry]] = {}
    for entry in entries:
        for name in entry.matches(ids):
            listed.setdefault(name, []).append(entry)
    return listed


def _marker_for(result: Result) -> Marker | None:
    """The marker under which the list would foretell this result. None if there is nothing to foretell."""
    if result.is_unjudged:
        # Which cases meet a hang, and which are then spared it, depends on -j and the selection. Both count alike.
        return "" if result.message.startswith(WOULD_HANG) else "unjudged"
    return "" if result.outcome in ("failed", "error", "warned") else None


def excuse(result: Result, listed: Mapping[str, list[Entry]], allow_incomplete: bool = False) -> None:
    """Accepts an outcome that the list foretells, or a gap that is allowed. A listed case that passes is xpassed."""
    entries = listed.get(result.id, [])
    markers = {entry.marker for entry in entries}
    if result.outcome == "passed" and entries and "flaky" not in markers:
        what = "as unjudged" if entries[0].marker else "as a failure"
        result.outcome, result.message = "xpassed", f"passes, but is listed {what} at {entries[0].place}"
    elif allow_incomplete and result.is_unjudged:
        result.excused = "skipped"
    elif (marker := _marker_for(result)) is not None and markers & {marker, "flaky"}:
        result.excused = result.outcome
        if not result.is_unjudged:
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


def write_known_failures(file: Path, run: Run, cases: Sequence[Case], paths: Sequence[Path]) -> None:
    """Lists what failed and what went unjudged. Lines that still hold are kept, with their comments."""
    results = {result.id: result for result in run.cases if not result.excused}
    wanted = _wanted_markers(results, cases, run.strict)
    lines = [_HEADING]
    listed: set[str] = set()
    if file.exists():
        entries = {entry.line: entry for entry in read_known_failures(file)}
        lines, every_id = [], _every_id(paths)
        for line in file.read_text("utf-8-sig").removesuffix("\n").split("\n"):
            if (entry := entries.get(line)) is None:
                lines.append(line)
                continue
            covered = entry.matches(every_id)
            holding = [name for name in covered if _still_holds(entry, results.get(name), wanted.get(name))]
            if holding == covered and (covered or entry.may_be_elsewhere):
                lines.append(line)
                listed.update(name for name in covered if entry.marker in (wanted.get(name), "flaky"))
            else:  # a glob that no longer holds is spelled out; below, for the cases of this run
                lines += [_entry_text(entry.marker, name) for name in holding if name not in results]
    lines += [_line(marker, results[name]) for name, marker in wanted.items() if name not in listed]
    file.write_text("".join(line + "\n" for line in lines), "utf-8")


def _wanted_markers(results: Mapping[str, Result], cases: Sequence[Case], strict: bool) -> dict[str, Marker]:
    """A race is flaky for a port that is known to race, whichever way it went this time."""
    failed = [result for result in results.values() if _marker_for(result) == ""]
    broken = {name for result in failed for name in result.requirements}
    wanted: dict[str, Marker] = {}
    for case in cases:
        if (result := results.get(case.id)) is None:
            continue
        if case.is_race and result.outcome != "skipped" and broken.intersection(case.requirements):
            wanted[case.id] = "flaky"
        elif _marker_for(result) == "":
            wanted[case.id] = ""
        elif leaves_a_gap(result, strict):
            wanted[case.id] = "unjudged"
    return wanted


def _still_holds(entry: Entry, result: Result | None, wanted: Marker | None) -> bool:
    """What the run cannot know stays: a case that it did not run, and a case that a person has called flaky."""
    if result is None or result.outcome == "skipped" or entry.marker == "flaky":
        return True
    return entry.marker == wanted


def _line(marker: Marker, result: Result) -> str:
    reason = f": {shorten(result.message, 160)}" if marker == "unjudged" else ""
    return f"{_entry_text(marker, result.id)}  # {', '.join(result.requirements)}{reason}"


def _entry_text(marker: Marker, case: str) -> str:
    """The name of an example may hold any character, so one that a list would misread is percent-encoded."""
    return f"{marker} {quote(case, safe='/+')}".lstrip()
