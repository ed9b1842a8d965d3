"""Draws a history with one column for each writer, and the fatal step marked.

Only the calls that tell the story are drawn: those on a file that the spec names or that two writers use, and any that
syncs, was struck or was fatal. A name that begins with the table's is shown without that beginning.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from muster_conformance.explore.history import (
    EARLIER,
    Aged,
    Answered,
    Called,
    Event,
    FileId,
    History,
    Killed,
    Violation,
    wids_in,
)
from muster_conformance.explore.schedules import NAMES, TABLE, Role, Start, is_specified
from muster_conformance.text import visible

SCHEDULE = "schedule"  # the label of a drawing among the details of a result

_FATAL = "=>"
_SEPARATOR = " | "
_MOST_ROWS = 44
_LONGEST_NAME = 24
_STARTS: dict[Start, str] = {
    "table": "",
    "no-table": "There is no table yet.",
    "live-lock": "",
    "dead-holder": "A writer has been killed while it held the lock.",
    "empty-lock": "A writer has been killed while it held the lock, and its files are empty.",
    "dead-guard": "A writer has been killed while it held the lock, and another as it was about to break that.",
}
_VERBS = {"create-new": "create", "create": "open or create", "overwrite": "open and empty", "lock": "flock"}


def draw(history: History, violation: Violation, titles: Mapping[Role, str]) -> str:
    fatal = violation.fatal
    roles = history.scenario.writers
    header = [f"{name}: {_cut(titles[role], 30)}" for name, role in zip(NAMES, roles, strict=False)]
    rows = [("", header)]
    for index, event in _shown(history, fatal):
        if index > max(fatal, violation.proved):
            break
        cells = [_text(event) if getattr(event, "writer", name) == name else "" for name in NAMES[: len(roles)]]
        rows.append((_FATAL if index == fatal else "", cells))
        for length in range(1, min(len(rows) // 2, _MOST_ROWS) + 1):  # a round of polling is shown once
            if rows[-length:] == rows[-2 * length : -length]:
                del rows[-length:]
                break
    if len(rows) > _MOST_ROWS:
        mark = next((place for place, row in enumerate(rows) if row[0]), len(rows))
        end = min(len(rows), max(mark + 6, _MOST_ROWS))
        gap = [("", ["…"] * len(roles))]
        middle = rows[1:end] if end == _MOST_ROWS else rows[1:12] + gap + rows[end - _MOST_ROWS + 13 : end]
        rows = [rows[0], *middle, *(gap if end < len(rows) else [])]
    widths = [max(len(cells[column]) for _, cells in rows) for column in range(len(roles))]
    lines = [f"{mark:<3}" + _SEPARATOR.join(map(str.ljust, cells, widths)) for mark, cells in rows]
    opening = _STARTS[history.scenario.start]
    return "\n".join(line.rstrip() for line in [opening, *lines] if line)


def parsed(drawing: str) -> tuple[str, list[tuple[bool, list[str]]]]:
    """A drawing's opening sentence, and its rows: whether each is the fatal one, and its cells."""
    lines = drawing.split("\n")
    opening = " ".join(line for line in lines if "|" not in line)
    rows = [line for line in lines if "|" in line]
    return opening, [(row.startswith(_FATAL), [cell.strip() for cell in row[3:].split("|")]) for row in rows]


def _shown(history: History, fatal: int) -> Iterator[tuple[int, Event]]:
    users: defaultdict[str, set[str]] = defaultdict(set)
    for event in history.events:
        if isinstance(event, Called):
            for name in event.names:
                users[name].add(event.writer)
    drafts = {event.names[0] for event in history.events if isinstance(event, Called) and event.verb == "link"}
    tells_of_syncs = history.scenario.trouble in ("power-cut", "error")
    for index, event in enumerate(history.events):
        if not isinstance(event, Called) or index == fatal or event.fault or event.table:
            yield index, event
        elif event.verb in ("sync", "sync-all"):
            if tells_of_syncs:
                yield index, event
        elif event.verb in ("lock", "unlock"):
            if event.names[0] not in drafts:
                yield index, event
        elif _tells_of_locking(event, users):
            yield index, event


def _tells_of_locking(call: Called, users: Mapping[str, set[str]]) -> bool:
    if call.verb == "probe":
        return True
    if call.names == (".",) or call.verb in ("read", "chmod", "list"):
        return False
    if call.verb == "stat" and (not call.is_by_name or call.names == (TABLE,)):
        return False
    if call.replaces_table:  # it did not take place, as when `mv` first tries not to replace anything
        return False
    return any(is_specified(name) or len(users[name]) > 1 for name in call.names)


def _text(event: Event) -> str:
    if isinstance(event, Called):
        return _call(event)
    if isinstance(event, Answered):
        if event.outcome == "acknowledged":
            return f"acknowledges {event.wid}" if event.count is None else f"acknowledges count={event.count}"
        return f"{'refuses' if event.outcome == 'refused' else 'fails'}: {_cut(event.detail, 40)}"
    if isinstance(event, Killed):
        return "is killed"
    return "(an hour passes)" if isinstance(event, Aged) else "still waits"


def _call(call: Called) -> str:
    if call.verb == "probe":
        probed = "the dead writer" if call.names == (EARLIER,) else call.names[0]
        return f"probe {probed}: {call.fault or ('alive' if call.was_taken else 'gone')}"
    text = f"{_VERBS.get(call.verb, call.verb)} {' to '.join(map(_name, call.names))}"
    if call.fault:
        return f"{text}: {'only half is written' if call.fault == 'half' else call.fault}"
    if call.table:
        return f"{text}: rows {_cut(' '.join(wids_in(call.table.content)), 24) or '(none)'}"
    if call.verb == "lock":
        return f"{text}: {'held' if call.was_taken else 'got it'}"
    if call.verb in ("create-new", "link", "symlink", "mkdir"):
        return f"{text}: exists" if call.found else text
    if call.verb == "write" and call.names == (TABLE,):
        return f"{text}: the file that it opened, now replaced"
    if call.verb in ("open", "stat", "unlink", "rename") or call.found:
        return text + _whose(call.source or call.found if call.verb != "rename" else call.source, call)
    return text


def _whose(file: FileId | None, call: Called) -> str:
    if file is None:
        return ": missing"
    if file.maker == call.writer or call.names[0] in (".", TABLE):
        return ""
    return ": the dead writer's" if file.maker == EARLIER else f": {file.maker}'s"


def _name(name: str) -> str:
    if name == ".":
        return "the folder"
    # What follows the first digit is a pid or is random, and only takes room.
    return name if name == TABLE else _cut(re.sub("[0-9].*", "…", name.removeprefix(TABLE)), _LONGEST_NAME)


def _cut(text: str, limit: int) -> str:
    text = visible(text).replace("|", "¦")
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
