"""Learns from the real folder what a call has done to it, once the call has returned."""

from muster_conformance.explore.actions import CHANGING_CONTENT, CHANGING_NAMES, Action
from muster_conformance.explore.actors import Actor
from muster_conformance.explore.folder import File, Folder
from muster_conformance.explore.history import ELSEWHERE, Called, FileId
from muster_conformance.explore.schedules import LOCK, TABLE


def id_of(file: File | None) -> FileId | None:
    return file.id if file else None


def note_effects(actor: Actor, action: Action, event: Called, folder: Folder) -> None:
    """Brings the model of the folder up to date, and completes the event."""
    verb, lock, table = action.verb, folder.files.get(LOCK), folder.files.get(TABLE)
    if verb in CHANGING_NAMES:
        for name in action.names:
            if name != ELSEWHERE:
                folder.look_at(name, actor.name)
        event.has_effect = id_of(folder.files.get(action.names[-1])) != event.found
        if lock and folder.files.get(LOCK) is not lock:
            event.removes_lock = lock.id
    file = action.file or folder.files.get(action.names[-1])
    if file and verb in CHANGING_CONTENT:
        # To empty an empty file changes nothing, or writers that poll in that way would keep waking each other.
        file.edit = None if verb == "overwrite" else (actor.name, actor.contested_calls)
    if folder.files.get(TABLE) is not table or (table and file is table and verb in CHANGING_CONTENT):
        event.table = folder.table()
    if file and verb == "lock":
        file.lockers[actor.name] = action.call.integer(0)
        actor.locks.append(action)


def note_syncs(actor: Actor, action: Action, event: Called, folder: Folder) -> None:
    """Records what the call has put on the disk, for the model of a power cut."""
    file = action.file or folder.files.get(action.names[-1])
    if file is None:
        return
    if action.verb == "sync-all":
        event.syncs = {other.id: other.content() for other in folder.files.values()}
    elif action.verb == "sync" or (action.verb == "write" and actor.name in file.synchronous_for):
        event.syncs = {file.id: file.content()}
    elif action.is_synchronous:
        file.synchronous_for.add(actor.name)
