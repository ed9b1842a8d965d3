"""The tool `delete_worker`: the verdict, and then the eight steps of DSP-42.

The verdict comes first, so that no round starts the worker again meanwhile. The row is marked last, so that a deletion
which fails or is cut short leaves the worker listed, and can be repeated (DSP-43).
"""

import posixpath
from collections.abc import Mapping
from typing import Any

import msgspec

from muster.core.dispatcher import effects, targets
from muster.core.dispatcher.context import STEPS, Context
from muster.core.dispatcher.effects import Alert, Effect, HostCall, Now, Operation, T
from muster.core.dispatcher.messages import Delete, Deleted, Failed
from muster.core.edits import after_event, is_terminal, with_tokens
from muster.core.legacy import DELETION_ALERT
from muster.core.refusal import Code, Refusal
from muster.core.registry.row import Row


def delete(context: Context, request: Delete, caller: str | None) -> Operation[Deleted]:
    row, session = targets.deletion_target((yield from context.read_table()), request)
    targets.check_deletion(row, session, context.owner(row) if row else "other", caller, context.settings)
    if row and row.wid in context.memory.starting:
        raise Refusal(Code.BUSY, f"{row.wid!r} is still being started; try again when it runs")

    if row:
        now = yield from Now()
        row = yield from context.write(row, lambda row: _ended(context.claimed(row, now), now))
    deleted = Deleted(wid=row.wid if row else None, registry_row="removed" if row else "absent")
    if session:
        deleted = yield from _destroy_session(context, session, deleted)
    if row:  # step 7
        yield from _on_disk(effects.RemoveSidecars(row.wid))
        mark = {"deleted": row.get("deleted") or str((yield from Now()) // 1000)}  # DSP-37
        yield from context.write(row, lambda row: with_tokens(row, mark))
    told = DELETION_ALERT.format(deleted.wid or "-", session or "-", deleted.dir or "-", deleted.detached)  # DSP-56
    yield Alert([f"{told} {request.reason or ''}"])  # step 8
    return deleted


def _ended(row: Row, now: int) -> Row:
    return row if is_terminal(row.status) else after_event(row, "fail", now, "deleted")


def _destroy_session(context: Context, session: str, deleted: Deleted) -> Operation[Deleted]:
    """Takes steps 1 to 6 of DSP-42, and adds their outcomes to the answer."""

    def attempt(call: HostCall) -> Operation[Any]:
        """Makes a call whose failure does not stop a deletion (DSP-43), and gives its result or its failure."""
        try:
            return (yield from context.ask(call, session))
        except Failed as failed:
            yield Alert([f"delete_worker {deleted.wid or session} goes on, though {failed.step} failed: {failed}"])
            return failed

    if not (yield from context.cancel(session)):  # DSP-45: the worker would write its files again
        raise Failed(STEPS["cancel"], Code.BUSY, f"{session} is still running; try again when it has stopped")
    folder = yield from _on_disk(_folder_of(session, *(yield from context.ask("locate"))))
    archived = yield from attempt("archive")
    if folder:
        yield from _on_disk(effects.RemoveFolder(folder))
    detached = yield from attempt("detach")
    dropped = yield from attempt("drop_cache")
    return msgspec.structs.replace(
        deleted,
        session_id=session,
        dir=folder,
        detached=0 if isinstance(detached, Failed) else detached,
        cache_dropped=not isinstance(dropped, Failed),
        tombstoned=not isinstance(archived, Failed),
    )


def _folder_of(session: str, root: str, logs: Mapping[str, str], are_apart: bool = False) -> Operation[str | None]:
    """Gives the folder that holds the session's log, if the host knows one, and refuses one that is unsafe (DSP-44)."""
    if (log := logs.get(session)) is None:
        return None
    if not (posixpath.isabs(log) and posixpath.isabs(root)):
        raise Failed("locate", Code.HOST_FAILED, f"the host's paths are not absolute: {log!r} in {root!r}")
    others = [] if are_apart else [path for name, path in logs.items() if name != session]
    folder, root, *others = yield from effects.ResolveLinks([posixpath.dirname(log), root, *others])
    targets.check_folder(folder, root, others)
    return folder


def _on_disk(work: Operation[T] | Effect[T]) -> Operation[T]:
    """Does work on the disk, whose failure stops the deletion (DSP-43)."""
    try:
        return (yield from effects.Lengthy(work))
    except (OSError, ValueError) as error:
        raise Failed("remove", Code.DISK_FAILED, str(error)) from None
