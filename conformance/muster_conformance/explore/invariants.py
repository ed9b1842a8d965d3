"""Judges a history: no acknowledged change lost, no torn table, no wid given twice, and a survivor can go on.

The table is judged after every call that changes it, since a reader may come at any moment. A change whose writer was
killed, or failed in some way other than a refusal, may or may not have been made.
"""

from collections import Counter
from collections.abc import Iterator

from muster.core.invariants import answers
from muster.core.registry.table import Table
from muster_conformance.explore import power_cut
from muster_conformance.explore.history import (
    COUNTER,
    EARLIER,
    LAST,
    Answered,
    Called,
    FileId,
    History,
    Killed,
    Stuck,
    Violation,
    is_a_stall,
    wids_in,
)
from muster_conformance.explore.schedules import LOCK, TABLE


def violations(history: History) -> Iterator[Violation]:
    yield from _lost_or_torn(history)
    yield from _counted_twice(history) if history.scenario.work == "counter" else _wrong_rows(history)
    yield from _stalls(history)
    yield from power_cut.violations(history)
    yield from _thefts(history)
    yield from _untroubled_slips(history)


def _lost_or_torn(history: History) -> Iterator[Violation]:
    present = wids_in(history.table.content)
    promised = {wid: f"the row {wid}, which was there from the start, is lost" for wid in present}
    dropped_at: dict[str, int] = {}
    for index, event in enumerate(history.events):
        if isinstance(event, Called) and event.table:
            before, present = present, wids_in(event.table.content)
            dropped_at |= {wid: index for wid in before if wid not in present}
            is_cut = not event.table.content.endswith(b"\n") and bool(event.table.content)
            lacks_rows = any(wid not in present for wid in promised)
            if (is_cut or lacks_rows) and not event.replaces_table:
                message = f"{event.writer} changes the table in place, so a reader or a crash finds only a part of it"
                yield Violation(("LCK-15", "LCK-2"), message, index)
                return
            if is_cut and _failed_call(history):
                yield Violation(("LCK-30", "LCK-2"), f"{event.writer} saved a table that is cut short", index)
                return
        elif isinstance(event, Answered) and event.outcome == "acknowledged":
            promised.setdefault(event.wid, f"{event.writer} acknowledged the row {event.wid}, and it is lost")
        else:
            continue
        for wid, message in promised.items():
            if wid not in present:
                fatal = dropped_at.get(wid, index)
                yield Violation((*_causes_of_loss(history, fatal), "LCK-2"), message, fatal, proved=index)
                return


def _causes_of_loss(history: History, fatal: int) -> tuple[str, ...]:
    if theft := next(_thefts(history), None):
        return theft.requirements
    if failed := _failed_call(history):
        return ("LCK-14",) if failed.names == (TABLE,) and failed.verb in ("open", "stat", "read") else ("LCK-30",)
    culprit = history.events[fatal]
    calls = [e for e in history.events[:fatal] if isinstance(e, Called) and e.writer == getattr(culprit, "writer", "")]
    looks = [call for call in calls if call.names[-1] == LOCK and (call.verb == "open" or call.creates_lock)]
    if looks and all(call.found for call in looks):  # it found the lock taken, and wrote without it
        return ("LCK-8",)
    for call in reversed(calls):
        if call.verb == "open" and call.names == (TABLE,):
            break
        if call.creates_lock:  # it has not read the table since it took the lock
            return ("LCK-1",)
    return ()


def _wrong_rows(history: History) -> Iterator[Violation]:
    """A row that is lost has been found already, at the call that lost it."""
    events, end = _answers(history), len(history.events) - 1
    given = [_as_answer(event) for _, event in events]
    for found in answers.of_additions(given, Counter(wids_in(_last_table(history)))):
        index, event = events[found.answers[-1]]
        if found.kind == "told twice":
            yield Violation(("LCK-1",), found.message, index)
        elif history.scenario.work == "same-row":
            continue
        elif found.kind == "several rows":
            yield Violation(("LCK-1",), found.message, index, end)
        elif found.kind == "refused" and event.wid != LAST:
            yield Violation(("LCK-17" if _failed_after_saving(history) else "LCK-2",), found.message, index, end)


def _counted_twice(history: History) -> Iterator[Violation]:
    events, row = _answers(history), Table(_last_table(history)).find(COUNTER)
    given, saved = [_as_answer(event) for _, event in events], row.get("count") if row else None
    for found in answers.of_increments(given, saved, most_unknown=len(history.events)):
        index = events[found.answers[-1]][0] if found.answers else len(history.events) - 1
        yield Violation(("LCK-1", "LCK-2"), found.message, index)


def _as_answer(event: Answered) -> answers.Answer:
    outcome = event.outcome if event.outcome in ("acknowledged", "refused") else "unknown"
    return answers.Answer(event.writer, event.wid, outcome, event.detail, event.count)


def _stalls(history: History) -> Iterator[Violation]:
    cause = ("LCK-9",) if history.scenario.start == "empty-lock" or _failed_call(history) else ()
    is_over = False  # a last change may be tried several times, and only the last try counts
    for index, event in reversed(list(enumerate(history.events))):
        if isinstance(event, Stuck | Answered) and is_a_stall(event) and not is_over:
            how = f" ({event.detail})" if isinstance(event, Answered) else ""
            message = f"{event.writer} cannot go on{how}, though no other is at work and every file is an hour old"
            yield Violation((*cause, "LCK-2"), message, index)
            return
        is_over |= isinstance(event, Answered) and event.wid == LAST


def _thefts(history: History) -> Iterator[Violation]:
    """A writer removes the lock of another that is still at work under it."""
    holders: set[str] = set()
    judged: dict[str, set[FileId | None]] = {}
    for index, event in enumerate(history.events):
        if isinstance(event, Killed | Answered):
            holders.discard(event.writer)
        elif isinstance(event, Called) and LOCK in event.names:
            seen = judged.setdefault(event.writer, set())
            owner = event.removes_lock.maker if event.removes_lock else EARLIER
            if owner != event.writer and owner in holders:
                rule = _rule_of_theft(history, event, seen)
                yield Violation((rule,), f"{event.writer} removed the lock while {owner} held it", index, harm=False)
            seen.add(event.found)
            if event.creates_lock and event.has_effect:
                holders.add(event.writer)
            elif event.removes_lock or event.fault:  # it may have given up its lock
                holders.discard(event.writer)


def _rule_of_theft(history: History, theft: Called, seen: set[FileId | None]) -> str:
    """`seen` are the locks that the thief had found before. If one was not this, it has acted on old news."""
    others = [file for file in seen if file and file != theft.removes_lock]
    if (failed := _failed_call(history)) and failed.verb == "probe":
        return "LCK-5"
    if theft.creates_lock and not any(
        file.maker == EARLIER for file in others
    ):  # it broke no lock, but took one without excluding others
        return "LCK-2"
    return "LCK-10" if others else "LCK-8"


def _untroubled_slips(history: History) -> Iterator[Violation]:
    """With no kill or error to excuse it, a writer throws, or answers while its lock is still there.

    Among its own kind a port may keep a file of that name for good. The reference takes it for a lock.
    """
    if any(isinstance(event, Killed) for event in history.events) or _failed_call(history):
        return
    for index, answer in _answers(history):
        if answer.outcome == "threw":
            message = f"{answer.writer} throws, though nothing has failed: {answer.detail}"
            yield Violation(("LCK-2",), message, index, harm=False)
        elif answer.writer == history.left_lock and "reference" in history.scenario.writers:
            message = f"{answer.writer} leaves {LOCK} behind, and other writers have to wait until it is stale"
            yield Violation(("LCK-12",), message, index, len(history.events) - 1, harm=False)


def _answers(history: History) -> list[tuple[int, Answered]]:
    return [(index, event) for index, event in enumerate(history.events) if isinstance(event, Answered)]


def _failed_call(history: History) -> Called | None:
    if history.scenario.trouble != "error":
        return None
    return next((event for event in history.events if isinstance(event, Called) and event.fault), None)


def _failed_after_saving(history: History) -> bool:
    failed = _failed_call(history)
    for event in history.events:
        if event is failed:
            break
        if failed and isinstance(event, Called) and event.table and event.writer == failed.writer:
            return True
    return False


def _last_table(history: History) -> bytes:
    states = (event.table for event in reversed(history.events) if isinstance(event, Called) and event.table)
    return next(states, history.table).content
