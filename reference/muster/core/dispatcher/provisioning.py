"""Starts a worker, for a spawn or a retry.

How it works. `spawn` and `retry` first leave a PROVISIONING row. `Provisioning` then follows
spec/tables/provisioning.toml: it does the work of its state, and the outcome is the event that picks the next state.

What it keeps true:

- No session is created before the table has a row to answer for it (DSP-10), nor before a retry is counted (DSP-26).
- No session is prompted for a row that has moved on (DSP-14).
- Unless the row has moved on, it ends RUNNING or FAILED, as the caller was told (DSP-13, DSP-15).
"""

import posixpath
from contextlib import suppress
from enum import StrEnum

import msgspec

from muster.core.dispatcher import effects, receipts, workers
from muster.core.dispatcher.context import STEPS, Context
from muster.core.dispatcher.deliverables import with_inbox
from muster.core.dispatcher.effects import Alert, Lengthy, Log, Now, Operation
from muster.core.dispatcher.messages import Failed, Spawn, SpawnByRoute, Spawned
from muster.core.dispatcher.targets import lies_under
from muster.core.dispatcher.workers import Worker
from muster.core.edits import after_event, with_tokens
from muster.core.engine.deliverables import NOTHING
from muster.core.legacy import WID_TAKEN_ERROR
from muster.core.machines import machine
from muster.core.refusal import Code, Refusal
from muster.core.registry import wids
from muster.core.registry.row import Row, Status
from muster.core.registry.text import is_word


def spawn(context: Context, order: Spawn, caller: str | None) -> Operation[Spawned]:
    """Checks a spawn, adds its row, and starts its worker."""
    try:
        worker = yield from Lengthy(_validate(context, order, caller))
        # DSP-7, DSP-10: the row comes first, and whether its wid is taken is settled under the lock.
        row = yield from context.write(workers.first_row(worker, caller, context.me, (yield from Now())))
    except Refusal as refusal:
        if refusal.code == Code.WID_TAKEN and (taken := (yield from context.read_table()).find(order.wid)):
            error = WID_TAKEN_ERROR.format(wid=order.wid, status=taken.status)  # DSP-56
            raise Failed("validate", Code.WID_TAKEN, error, detail=str(refusal)) from None
        raise

    provisioning = Provisioning(context, worker, row, is_retry=False)
    yield from provisioning.run()
    if provisioning.failure:
        raise provisioning.failure
    return Spawned(  # DSP-16
        session_id=provisioning.session,
        title=worker.title,
        auto_delete=worker.auto_delete,
        workspace_id=provisioning.workspace_id,
        agent_preset=provisioning.preset,
        source_session=caller,
    )


def _validate(context: Context, order: Spawn, caller: str | None) -> Operation[Worker]:
    """Gives the worker that a spawn asks for, or refuses it before anything is written (DSP-6)."""
    settings, wid = context.settings, order.wid
    wids.require_safe(wid)  # DSP-9
    if isinstance(order, SpawnByRoute) and not order.brief:  # DSP-49
        path = order.brief_path(settings.worker_base)
        order = msgspec.structs.replace(order, brief=(yield from effects.ReadBrief(path, settings.brief_roots)))
    worker = workers.ordered(order, caller, settings)

    if worker.workspace and settings.workspace_roots is not None:  # DSP-72
        is_absolute = posixpath.isabs(worker.workspace) and "\0" not in worker.workspace
        if not (is_absolute and (yield from lies_under(worker.workspace, settings.workspace_roots))):
            raise Refusal(Code.BAD_INPUT, "the workspace must be an absolute path inside workspaceRoots")

    if wid in context.memory.spawned:  # DSP-54: its row may have vanished
        raise Refusal(Code.WID_TAKEN, f"the worker {wid!r} has no verdict yet, and a wid is never used twice")
    # DSP-8: a new worker does not inherit old evidence.
    report = yield from effects.FindOldReport(wid)
    old = (yield from with_inbox({wid: report}))[wid]
    if old.outcome == "unknown":
        raise Failed("validate", Code.DISK_FAILED, f"cannot tell whether {wid!r} was used before: {old.reason}")
    is_used = old.outcome != "none"
    try:
        for marker in workers.MARKERS:
            is_used = is_used or (yield from effects.HasMarker(wid, marker))
    except OSError as error:
        raise Failed("validate", Code.DISK_FAILED, f"cannot tell whether {wid!r} was used before: {error}") from None
    if is_used:
        raise Refusal(Code.WID_TAKEN, f"an earlier worker {wid!r} has left results, and a wid is never used twice")
    return worker


def retry(context: Context, row: Row, sidecars: dict[str, str]) -> Operation[None]:
    """Starts the same worker in a new session (DSP-25). A failure shows in the row and the logs."""
    old_session = row.get("sess")
    if old_session and not (yield from context.cancel(old_session)):  # DSP-61
        yield Log([f"{row.wid} is not retried: {old_session} is running after all"])
        return
    now, count = (yield from Now()), {"retries": str(workers.retries_made(row, sidecars))}
    row = yield from context.write(row, lambda row: after_event(with_tokens(row, count), "retry", now))  # DSP-26
    yield from Provisioning(context, workers.remembered(row, sidecars, context.settings), row, is_retry=True).run()


class State(StrEnum):
    WRITING_SIDECARS = "WRITING_SIDECARS"
    COUNTING_RETRY = "COUNTING_RETRY"
    FINDING_WORKSPACE = "FINDING_WORKSPACE"
    CREATING = "CREATING"
    SAVING_SESS = "SAVING_SESS"
    RENAMING = "RENAMING"
    SELECTING_MODEL = "SELECTING_MODEL"
    PROMPTING = "PROMPTING"
    SAVING_RUNNING = "SAVING_RUNNING"
    CANCELLING = "CANCELLING"
    SAVING_FAILED = "SAVING_FAILED"
    ARCHIVING = "ARCHIVING"
    STARTED = "STARTED"
    NOT_STARTED = "NOT_STARTED"


class Provisioning:
    """One worker on its way from a PROVISIONING row to a prompted session. It is the model of its table."""

    def __init__(self, context: Context, worker: Worker, row: Row, is_retry: bool) -> None:
        self.context, self.worker, self.row, self.is_retry = context, worker, row, is_retry
        self.state = State.COUNTING_RETRY if is_retry else State.WRITING_SIDECARS
        self.workspace_id: str | None = None
        self.session = ""
        self.preset: str | None = None
        self.failure: Failed | None = None
        # The table's guards
        self.has_workspace = bool(worker.workspace)
        self.has_model = worker.has_model
        self.has_moved_on = False

    def run(self) -> Operation[None]:
        self.context.memory.starting.add(self.row.wid)
        try:
            while self.state not in (State.STARTED, State.NOT_STARTED):
                event = yield from self._next_event()
                is_listed = machine("provisioning", State).fire(self, event)
                assert is_listed, f"{self.state.name} has no line for {event}"
        finally:
            self.context.memory.starting.discard(self.row.wid)

    def _next_event(self) -> Operation[str]:
        """Does the work of the present state, and names its outcome."""
        try:
            yield from self._work()
        except Failed as failed:
            self.failure = failed
            return "failed"
        except Refusal as refusal:  # DSP-14: the table has refused a write
            yield Alert([f"{self.row.wid}: {refusal}, so its new session {self.session} is given up"])
            self.failure, self.has_moved_on = Failed("registry", Code.OVERTAKEN, str(refusal)), True
            return "moved_on"
        return "done"

    def _work(self) -> Operation[None]:
        """Makes the host calls of DSP-11, and the writes of DSP-12 between them."""
        context, worker = self.context, self.worker
        match self.state:
            case State.WRITING_SIDECARS:
                yield from Lengthy(_write_sidecars(context, worker))
            case State.COUNTING_RETRY:  # DSP-26
                count = self.row.tokens["retries"]
                errors = yield from Lengthy(effects.WriteSidecars(worker.wid, {".retries": count}))
                yield Alert([f"{worker.wid} has no deliverable, and gets retry {count}"])
                yield Alert([f"{worker.wid}: {error}" for error in errors])
            case State.FINDING_WORKSPACE:
                self.workspace_id = yield from context.ask("workspace", worker.workspace)
            case State.CREATING:
                cwd = None if self.workspace_id else worker.workspace or context.settings.worker_base
                session, self.preset = yield from context.ask("create", self.workspace_id, cwd, worker.preset or None)
                if not (session and session.isprintable() and is_word(session)):
                    raise Failed(STEPS["create"], Code.HOST_FAILED, f"a row cannot hold the session id {session!a}")
                self.session = session
            case State.SAVING_SESS:
                sess = {"sess": self.session}
                self.row = yield from context.write(self.row, lambda row: with_tokens(row, sess), keep=True)
            case State.RENAMING:
                yield from context.ask("rename", self.session, worker.title)
            case State.SELECTING_MODEL:
                yield from context.ask("select_model", self.session, worker.provider, worker.model, worker.effort)
            case State.PROMPTING:
                yield from context.ask("prompt", self.session, context.wording.prompt(worker, context.settings))
            case State.SAVING_RUNNING:
                now = yield from Now()
                yield from context.write(self.row, lambda row: after_event(row, "start", now), keep=True)
            case State.CANCELLING:
                yield from context.cancel(self.session)
            case State.SAVING_FAILED:
                yield from self._fail_row()
            case State.ARCHIVING:
                with suppress(Failed):
                    yield from context.ask("archive", self.session)

    def _fail_row(self) -> Operation[None]:
        """Makes the row FAILED (DSP-13). A retry has no caller to tell, so its receipt is due (DSP-25, DSP-33)."""
        assert self.failure
        now, reason, due = (yield from Now()), f"{self.failure.step}: {self.failure}", {}  # DSP-55
        yield Alert([f"{self.row.wid} FAILED at {reason}"])
        if self.is_retry:
            due = yield from receipts.due_after(self.row, Status.FAILED, NOTHING, self.context.settings.watch)
        with suppress(Refusal):
            yield from self.context.write(
                self.row, lambda row: with_tokens(after_event(row, "fail", now, reason), due), keep=True
            )


def _write_sidecars(context: Context, worker: Worker) -> Operation[None]:
    """Writes what a retry needs (DSP-19), and warns of a receipt that will not come (DSP-20)."""
    wid, texts = worker.wid, workers.first_sidecars(worker, context.settings)
    errors = yield from effects.WriteSidecars(wid, texts, remove_others=True)
    yield Alert([f"{wid}: a sidecar was not written: {error}" for error in errors])
    with suppress(OSError):  # DSP-70: the worker can make it too, and its row must not stay PROVISIONING
        yield effects.MakeResultsFolder()
    if worker.recipient and not receipts.is_deliverable_to(worker.recipient):
        yield Log([f"{wid}: {worker.recipient} is no session, so it will get no fallback receipt"])
    if (worker.recipient or worker.auto_delete) and not context.settings.watch.enabled:
        yield Log([f"{wid}: watch.enabled is off, so no fallback receipt is sent and nothing is archived"])
