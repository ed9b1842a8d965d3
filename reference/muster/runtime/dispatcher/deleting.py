"""`delete_worker`: the verdict, and then the eight steps of DSP-42. Each can be repeated."""

import os
import shutil
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from muster.core.dispatcher import targets
from muster.core.dispatcher.messages import Delete, Deleted, Failed
from muster.core.edits import after_event, is_terminal, with_tokens
from muster.core.refusal import Code, Refusal
from muster.core.registry.row import Row
from muster.runtime.dispatcher.context import Context
from muster.runtime.dispatcher.host import Logs

T = TypeVar("T")


async def delete(context: Context, request: Delete, caller: str | None) -> Deleted:
    row, session = targets.deletion_target(await context.read(), request)
    owner = context.owner(row) if row else "other"
    targets.check_deletion(row, session, owner, caller, context.settings)
    if row and row.wid in context.starting:
        raise Refusal(Code.BUSY, f"{row.wid!r} is still being started; try again when it runs")

    def end(row: Row) -> Row:
        row = context.claimed(row)
        return row if is_terminal(row.status) else after_event(row, "fail", context.clock(), "deleted")

    if row:
        row = await context.write(row, end)
    deleted = Deleted(wid=row.wid if row else None, registry_row="removed" if row else "absent")
    if session:
        deleted = await _destroy_session(context, session, deleted)
    if row:
        await _on_disk(context, lambda: context.base.sidecars.remove(row.wid))
        mark = {"deleted": row.get("deleted") or str(context.clock() // 1000)}
        await context.write(row, lambda row: with_tokens(row, mark))
    context.alert(
        f"delete_worker {deleted.wid or '-'} 已硬删除会话 {session or '-'}"
        f"（dir={deleted.dir or '-'}, detached={deleted.detached}） {request.reason or ''}"
    )
    return deleted


async def _destroy_session(context: Context, session: str, deleted: Deleted) -> Deleted:
    host = context.host

    async def attempt(step: str, call: Callable[[str], Awaitable[T]]) -> T | Failed:
        try:
            return await context.ask(step, call, session)
        except Failed as failed:
            context.alert(f"delete_worker {deleted.wid or session} goes on, though {step} failed: {failed}")
            return failed

    if not await context.is_stopped(session):
        raise Failed("agents.cancel", Code.BUSY, f"{session} is still running; try again when it has stopped")
    logs = await context.ask("locate", host.locate)
    folder = await _on_disk(context, lambda: _folder_of(session, logs))
    archived = await attempt("workspace.archiveSession", host.archive)
    if folder and os.path.lexists(folder):
        await _on_disk(context, lambda: shutil.rmtree(folder))
    detached = await attempt("detach", host.detach)
    dropped = await attempt("dropCache", host.drop_cache)
    return msgspec.structs.replace(
        deleted,
        session_id=session,
        dir=folder,
        detached=0 if isinstance(detached, Failed) else detached,
        cache_dropped=not isinstance(dropped, Failed),
        tombstoned=not isinstance(archived, Failed),
    )


def _folder_of(session: str, logs: Logs) -> str | None:
    if (log := logs.paths.get(session)) is None:
        return None
    if not (os.path.isabs(log) and os.path.isabs(logs.root)):
        raise Failed("locate", Code.HOST_FAILED, f"the host's paths are not absolute: {log!r} in {logs.root!r}")
    folder = os.path.realpath(os.path.dirname(log))
    others = (os.path.realpath(path) for name, path in logs.paths.items() if name != session)
    targets.check_folder(folder, os.path.realpath(logs.root), others)
    return folder


async def _on_disk(context: Context, work: Callable[[], T]) -> T:
    try:
        return await context.offload(work)
    except (OSError, ValueError) as error:
        raise Failed("remove", Code.DISK_FAILED, str(error)) from None
