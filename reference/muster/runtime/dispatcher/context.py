"""What one operation works with."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import tzinfo
from typing import TypeVar, TypeVarTuple

import msgspec

from muster.core.dispatcher.messages import Failed
from muster.core.dispatcher.sessions import Roster, Session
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
from muster.runtime.background import Background
from muster.runtime.dispatcher.folder import BaseFolder
from muster.runtime.dispatcher.host import SessionHost
from muster.runtime.ledger import Ledger

CANCEL_WAIT_MS = 5000
_CALLS_AT_ONCE = 32

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Context(msgspec.Struct, frozen=True, kw_only=True):
    """Holds the settings of one operation, and what all operations of the dispatcher share.

    `starting` has the wids whose five calls are under way. `spawned` has the row that we last wrote for each worker of
    ours with no verdict yet (DSP-54). `unmarked` has the wids whose receipt was sent, but whose marker was not written.
    """

    settings: Settings
    zone: tzinfo
    base: BaseFolder
    ledger: Ledger
    host: SessionHost
    wording: Wording
    me: Process
    clock: Callable[[], int]
    liveness: Callable[[Process], Liveness]
    background: Background
    starting: set[str]
    spawned: dict[str, Row]
    unmarked: set[str]
    on_alert: Callable[[str], None]
    calls: asyncio.Semaphore = msgspec.field(default_factory=lambda: asyncio.Semaphore(_CALLS_AT_ONCE))

    # The disk

    def offload(self, work: Callable[[], T]) -> Awaitable[T]:
        """Runs blocking work beside the event loop."""
        return self.background.start(asyncio.to_thread(work))

    async def read(self) -> Table:
        try:
            table = await self.background.start(self.ledger.load())
        except OSError as error:
            raise Failed("registry", Code.DISK_FAILED, f"the table cannot be read: {error}") from None
        if foreign := foreign_format(table):
            raise Failed("registry", Code.DISK_FAILED, f"{self.base.table}: {foreign}")
        return table

    async def write(self, judged: Row, edit: Callable[[Row], Row] | None = None, *, keep: bool = False) -> Row:
        """Edits the row if it is still as judged, or with no edit adds it. Gives the row that it made.

        `keep` is for what has happened already: if the table is out of reach, that is written later.
        """
        try:
            [result] = await self.ledger.commit(Revision(judged, edit), keep=keep)
        except (OSError, Refusal) as error:
            raise Failed("registry", Code.DISK_FAILED, f"the table cannot be written: {error}") from None
        if isinstance(result, Refusal):
            raise result
        if is_terminal(result.status):
            self.spawned.pop(result.wid, None)
        elif edit is None or result.wid in self.spawned:
            self.spawned[result.wid] = result
        return result

    # The host

    async def ask(self, step: str, call: Callable[[*Ts], Awaitable[T]], *arguments: *Ts) -> T:
        """Makes one host call (DSP-4)."""
        try:
            async with self.calls, asyncio.timeout(self.settings.host_timeout_ms / 1000):
                return await call(*arguments)
        except Exception as error:
            silent = "the host gave no answer in time" if isinstance(error, TimeoutError) else type(error).__name__
            raise Failed(step, Code.HOST_FAILED, well_formed(str(error)) or silent) from error

    async def sessions(self) -> dict[str, Session]:
        return {session.session_id: session for session in await self.ask("sessions.list", self.host.sessions)}

    async def sessions_if_known(self) -> Roster:
        try:
            return await self.sessions()
        except Failed as failed:
            self.log(f"the host cannot list its sessions: {failed}")
            return None

    async def is_stopped(self, session: str) -> bool:
        """Cancels the session. Only the host's word that it still runs counts against it."""
        try:
            return await self.ask("agents.cancel", self.host.cancel, session, CANCEL_WAIT_MS)
        except Failed as failed:
            self.log(f"{session} could not be cancelled: {failed}")
            return True

    # Owners and logs

    def owner(self, row: Row) -> Owner:
        return owner_evidence(row, self.me, self.liveness)

    def claimed(self, row: Row) -> Row:
        """The row, taken over if its owner is dead. The owner was probed when the row was judged."""
        return claim(row, self.me, self.clock()) if self.owner(row) == "dead" else row

    def log(self, *events: str) -> None:
        self.base.watcher_log.write(self.clock(), *events)

    def alert(self, *events: str) -> None:
        self.log(*events)
        self.base.alerts_log.write(self.clock(), *events)
        for event in events:
            self.on_alert(event)
