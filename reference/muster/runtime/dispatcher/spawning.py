"""Starts a worker: the row, the sidecars, and then the five calls."""

import os
from collections.abc import Callable
from contextlib import suppress

import msgspec

from muster.core.dispatcher import workers
from muster.core.dispatcher.debts import is_deliverable_to, with_debts
from muster.core.dispatcher.messages import Failed, Spawn, SpawnByRoute, Spawned
from muster.core.dispatcher.workers import Worker
from muster.core.edits import after_event, with_tokens
from muster.core.refusal import Code, Refusal
from muster.core.registry import wids
from muster.core.registry.row import Row
from muster.core.registry.text import is_word
from muster.runtime.dispatcher.context import Context
from muster.runtime.dispatcher.sidecars import lies_under


async def spawn(context: Context, order: Spawn, caller: str | None) -> Spawned:
    try:
        worker = await context.offload(lambda: _validate(context, order, caller))
        row = await context.write(workers.first_row(worker, caller, context.me, context.clock()))
    except Refusal as refusal:
        if refusal.code == Code.WID_TAKEN:
            raise workers.why_taken(await context.read(), order.wid, refusal) from None
        raise

    spawned = await launch(context, worker, row, lambda: _prepare(context, worker), is_retry=False)
    return msgspec.structs.replace(spawned, source_session=caller)


def _validate(context: Context, order: Spawn, caller: str | None) -> Worker:
    settings, base, wid = context.settings, context.base, order.wid
    wids.require_safe(wid)  # whether it is taken is settled under the lock
    if isinstance(order, SpawnByRoute) and not order.brief:
        path = order.brief_file or f"{base.workspaces}/{wid}/.brief"
        order = msgspec.structs.replace(order, brief=base.sidecars.read_brief(path, settings.brief_roots))
    worker = workers.ordered(order, caller, settings)

    if (place := worker.workspace) and (roots := settings.workspace_roots) is not None:
        is_absolute = os.path.isabs(place) and "\0" not in place
        if not (is_absolute and lies_under(os.path.realpath(place), roots)):
            raise Refusal(Code.BAD_INPUT, "the workspace must be an absolute path inside workspaceRoots")

    if wid in context.spawned:  # even if its row has vanished (DSP-54)
        raise Refusal(Code.WID_TAKEN, f"the worker {wid!r} has no verdict yet, and a wid is never used twice")
    old = base.deliveries.left_by(wid)
    if old.outcome == "unknown":
        raise Failed("validate", Code.DISK_FAILED, f"cannot tell whether {wid!r} was used before: {old.reason}")
    if old.outcome != "none" or any(base.deliveries.has_marker(wid, marker) for marker in workers.MARKERS):
        raise Refusal(Code.WID_TAKEN, f"an earlier worker {wid!r} has left results, and a wid is never used twice")
    return worker


def _prepare(context: Context, worker: Worker) -> None:
    wid, texts = worker.wid, workers.first_sidecars(worker, context.settings)
    errors = context.base.sidecars.write(wid, texts, remove_others=True)
    context.alert(*(f"{wid}: a sidecar was not written: {error}" for error in errors))
    with suppress(OSError):
        context.base.results.mkdir(0o700, exist_ok=True)
    if worker.recipient and not is_deliverable_to(worker.recipient):
        context.log(f"{wid}: {worker.recipient} is no session, so it will get no fallback receipt")
    if (worker.recipient or worker.auto_delete) and not context.settings.watch.enabled:
        context.log(f"{wid}: watch.enabled is off, so no fallback receipt is sent and nothing is archived")


async def launch(
    context: Context, worker: Worker, row: Row, write_sidecars: Callable[[], None], *, is_retry: bool
) -> Spawned:
    """Takes a PROVISIONING row to RUNNING, or else to FAILED. Then a retry owes a receipt, as it has no caller."""
    attempt = _Attempt(context, row)
    context.starting.add(row.wid)
    try:
        await context.offload(write_sidecars)
        return await attempt.make_calls(worker)
    except Failed as failed:
        if failed.step == "sessions.prompt":
            await context.is_stopped(attempt.session)  # the prompt may have arrived all the same
        reason = f"{failed.step}: {failed}"
        context.alert(f"{row.wid} FAILED at {reason}")

        def fail(row: Row) -> Row:
            row = after_event(row, "fail", context.clock(), reason)
            return with_debts(row, context.settings.watch) if is_retry else row

        with suppress(Refusal):
            await attempt.record(fail)
        raise
    except Refusal as refusal:
        context.alert(f"{row.wid}: {refusal}, so its new session {attempt.session} is given up")
        await attempt.give_up()
        raise Failed("registry", Code.OVERTAKEN, str(refusal)) from None
    finally:
        context.starting.discard(row.wid)


class _Attempt:
    """The five calls, and how far they have come."""

    def __init__(self, context: Context, row: Row) -> None:
        self.context, self.row, self.session, self.is_prompted = context, row, "", False

    async def make_calls(self, worker: Worker) -> Spawned:
        ask, host, settings = self.context.ask, self.context.host, self.context.settings
        workspace = await ask("workspace.create", host.workspace, worker.workspace) if worker.workspace else None
        cwd = None if workspace else worker.workspace or settings.worker_base
        session, preset = await ask("sessions.create", host.create, workspace, cwd, worker.preset or None)
        if not (session and session.isprintable() and is_word(session)):
            raise Failed("sessions.create", Code.HOST_FAILED, f"a row cannot hold the session id {session!a}")
        self.session = session
        await self.record(lambda row: with_tokens(row, {"sess": session}))
        await ask("sessions.rename", host.rename, session, worker.title)
        if worker.provider and worker.model:
            await ask("sessions.selectModel", host.select_model, session, worker.provider, worker.model, worker.effort)
        await ask("sessions.prompt", host.prompt, session, self.context.wording.prompt(worker, settings))
        self.is_prompted = True
        await self.record(lambda row: after_event(row, "start", self.context.clock()))
        return Spawned(
            session_id=session,
            title=worker.title,
            auto_delete=worker.auto_delete,
            workspace_id=workspace,
            agent_preset=preset,
        )

    async def record(self, edit: Callable[[Row], Row]) -> None:
        self.row = await self.context.write(self.row, edit, keep=True)

    async def give_up(self) -> None:
        if self.is_prompted:
            await self.context.is_stopped(self.session)
        else:
            with suppress(Failed):
                await self.context.ask("workspace.archiveSession", self.context.host.archive, self.session)
