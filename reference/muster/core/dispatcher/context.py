"""What every operation has: its settings, the dispatcher's memory, and the ways to the table and the host."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any

from msgspec import Struct

from muster.core.dispatcher.effects import CallHost, Commit, HostCall, Log, Operation, ReadTable
from muster.core.dispatcher.messages import Failed
from muster.core.dispatcher.sessions import SessionsIfKnown
from muster.core.dispatcher.settings import Settings
from muster.core.dispatcher.wording import Wording
from muster.core.edits import is_terminal
from muster.core.engine.verdicts import Owner, owner_evidence
from muster.core.lock.liveness import Liveness
from muster.core.refusal import Code, Refusal
from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.ownership import Process
from muster.core.registry.revisions import Revision, claim
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster.core.registry.text import well_formed

CANCEL_WAIT_MS = 5000  # DSP-42

# The step by which a failure names each host call (DSP-13).
STEPS: dict[HostCall, str] = {
    "workspace": "workspace.create",
    "create": "sessions.create",
    "rename": "sessions.rename",
    "select_model": "sessions.selectModel",
    "prompt": "sessions.prompt",
    "sessions": "sessions.list",
    "archive": "workspace.archiveSession",
    "presets": "agentPreset.list",
    "select_preset": "agentPreset.select",
    "cancel": "agents.cancel",
    "locate": "locate",
    "detach": "detach",
    "drop_cache": "dropCache",
}


class Memory(Struct):
    """All that a dispatcher keeps from one operation to the next. Everything else is in its folder."""

    starting: set[str] = set()  # the wids whose five calls are under way
    spawned: dict[str, Row] = {}  # the row last written for each worker of ours with no verdict yet (DSP-54)
    unmarked: set[str] = set()  # the wids whose receipt was sent, but whose marker could not be written (DSP-35)
    alerted: set[str] = set()  # the last round's alerts about rows that it left alone (DSP-29)
    foreign_rows: int = 0  # how many the last round left to their owners (DSP-58)


class Context(Struct, frozen=True):
    """One operation's view of its dispatcher. Its settings stay as they were when it began (DSP-2)."""

    settings: Settings
    zone: tzinfo
    wording: Wording
    me: Process
    liveness: Callable[[Process], Liveness]
    memory: Memory

    def owner(self, row: Row) -> Owner:
        return owner_evidence(row, self.me, self.liveness)

    def claimed(self, row: Row, now: int) -> Row:
        """Gives the row, taken over if its owner is dead (ENG-46)."""
        return claim(row, self.me, now) if self.owner(row) == "dead" else row

    def read_table(self) -> Operation[Table]:
        try:
            table = yield from ReadTable()
        except OSError as error:
            raise Failed("registry", Code.DISK_FAILED, f"the table cannot be read: {error}") from None
        if foreign := foreign_format(table):
            raise Failed("registry", Code.DISK_FAILED, f"{self.settings.worker_base}/registry.tsv: {foreign}")
        return table

    def write(self, judged: Row, edit: Callable[[Row], Row] | None = None, *, keep: bool = False) -> Operation[Row]:
        """Edits the row if it is still as judged (DSP-30), or with no edit adds it. Gives the row that it made.

        `keep` is for what has happened already: if the table is out of reach, that is written later (DSP-15).
        """
        try:
            [result] = yield from Commit([Revision(judged, edit)], keep)
        except (OSError, Refusal) as error:
            raise Failed("registry", Code.DISK_FAILED, f"the table cannot be written: {error}") from None
        if isinstance(result, Refusal):
            raise result
        if is_terminal(result.status):
            self.memory.spawned.pop(result.wid, None)
        elif edit is None or result.wid in self.memory.spawned:
            self.memory.spawned[result.wid] = result
        return result

    def ask(self, call: HostCall, *arguments: object) -> Operation[Any]:
        """Makes one host call. Any may fail (DSP-4), and the failure gives the host's own reason (DSP-55)."""
        try:
            return (yield from CallHost(call, arguments, self.settings.host_timeout_ms))
        except Exception as error:
            silent = "the host gave no answer in time" if isinstance(error, TimeoutError) else type(error).__name__
            raise Failed(STEPS[call], Code.HOST_FAILED, well_formed(str(error)) or silent) from error

    def list_sessions(self) -> Operation[SessionsIfKnown]:
        """Gives the host's list. One that fails is unknown, and never empty (DSP-5)."""
        try:
            return {session.session_id: session for session in (yield from self.ask("sessions"))}
        except Failed as failed:
            yield Log([f"the host cannot list its sessions: {failed}"])
            return None

    def cancel(self, session: str) -> Operation[bool]:
        """Cancels the session, and tells whether it is idle. A call that fails is no obstacle (DSP-61, DSP-43)."""
        try:
            return bool((yield from self.ask("cancel", session, CANCEL_WAIT_MS)))
        except Failed as failed:
            yield Log([f"{session} could not be cancelled: {failed}"])
            return True
