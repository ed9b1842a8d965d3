"""Names the usual mistakes in plain words, from the calls that a writer makes when it is alone."""

from collections.abc import Iterator

from muster_conformance.explore.history import ELSEWHERE, Called, History
from muster_conformance.explore.schedules import LOCK, TABLE
from muster_conformance.text import shorten, visible

_CREATING = "create-new", "link", "symlink", "mkdir"


def lock_elsewhere(alone: History, again: History) -> str | None:
    """A path outside the folder that a command creates and removes, under the same name in two runs."""
    removed = {path for kind, path in alone.elsewhere if kind == "unlink"}
    return next((path for kind, path in again.elsewhere if kind != "unlink" and path in removed), None)


def mistakes_in(alone: History, outside_lock: str | None = None) -> Iterator[str]:
    calls = [event for event in alone.events if isinstance(event, Called)]
    saving = next(index for index, call in enumerate(calls) if call.table)
    yield from _of_locking(calls[:saving], calls[saving:], outside_lock)
    if not calls[saving].replaces_table:
        yield (
            "It changes the table in place. Other writers replace the table by rename, so what it writes can go to a "
            "file that is no longer the table, and a full disk leaves half a row."
        )


def _of_locking(before: list[Called], after: list[Called], outside_lock: str | None) -> Iterator[str]:
    ours = next((call for call in before if call.creates_lock), None)
    flocked = [call.names[0] for call in before if call.verb == "lock"]
    released = {call.names[0] for call in after if call.verb in ("unlink", "rename") and not call.replaces_table}
    created = [call.names[-1] for call in before if call.verb in _CREATING and call.names[-1] in released]
    created += [outside_lock] if outside_lock else []
    if LOCK in flocked and not (ours and any(call.removes_lock for call in after)):
        yield (
            f"It calls flock on {LOCK}. That file is not there to be flocked: whoever creates it holds the lock, "
            "and other writers do not wait for a flock."
        )
    elif ours and ours.verb == "mkdir":
        yield f"Its lock is a folder called {LOCK}. Other writers expect a file there that names its holder."
    elif ours:
        if not any(
            call.verb == "write" and call.found in (ours.source, _made_by(ours, before + after)) for call in before
        ):
            yield f"It leaves {LOCK} empty. A lock that names no holder is broken once it is old, even if that lives."
    elif flocked or created:
        other = f"a flock on {_shown(flocked[0])}" if flocked else f"it creates {_shown(created[0])}"
        yield f"It takes another lock ({other}). Other writers look only for {LOCK}, so neither waits for the other."
    else:
        yield f"It takes no lock in the table's folder, so nothing keeps it out while another writer holds {LOCK}."


def _made_by(creating: Called, calls: list[Called]) -> object:
    """The file that a call created, as the next call on its name found it."""
    later = calls[calls.index(creating) + 1 :]
    return next((call.found for call in later if call.names == (LOCK,)), None)


def _shown(name: str) -> str:
    named = {".": "the table's folder", TABLE: "the table itself", ELSEWHERE: "a file outside the table's folder"}
    return named.get(name) or visible(shorten(name, 60))
