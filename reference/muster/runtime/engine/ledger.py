"""The engine's way to its table: off the event loop, many changes to a write, and none forgotten."""

import asyncio
from collections.abc import Callable, Sequence

from muster.core.refusal import Refusal
from muster.core.revisions import Revision, revise
from muster.core.row import Row
from muster.core.table import Table
from muster.runtime.engine.errands import Errands
from muster.runtime.store import Store

RETRY_SECONDS = 1.0

Outcomes = list[Row | Refusal]


class Ledger:
    """A change that cannot be saved is owed: it counts as made, and goes with every write until one succeeds.

    If the table has moved on by then, the disk wins, and `on_lost` is told.
    """

    def __init__(
        self,
        store: Store,
        errands: Errands,
        warn: Callable[[str], None],
        on_lost: Callable[[Revision, Refusal], None],
    ) -> None:
        self.trouble: str | None = None  # why the last write failed
        self._store = store
        self._errands = errands
        self._warn = warn
        self._on_lost = on_lost
        self._last_seen = Table()
        self._owed: list[Revision] = []
        self._waiting: list[tuple[Sequence[Revision], asyncio.Future[Outcomes]]] = []
        self._is_writing = False
        self._retry: asyncio.TimerHandle | None = None

    async def load(self) -> Table:
        """The table on disk. Raises `OSError` if it cannot be read."""
        self._last_seen = await asyncio.to_thread(self._store.read)
        return self._last_seen

    async def read(self) -> Table:
        """The table with the changes that are owed."""
        table, _ = await asyncio.to_thread(self._rehearse, list(self._owed))
        return table

    def commit(self, *revisions: Revision) -> asyncio.Future[Outcomes]:
        """Revisions take effect in the order of these calls. With none, this only saves what is owed."""
        outcomes: asyncio.Future[Outcomes] = asyncio.get_running_loop().create_future()
        self._waiting.append((revisions, outcomes))
        if not self._is_writing:
            self._is_writing = True
            self._errands.start(self._write_all())
        return outcomes

    def stop_retrying(self) -> None:
        if self._retry:
            self._retry.cancel()

    async def _write_all(self) -> None:
        try:
            while self._waiting:
                waiting, self._waiting = self._waiting, []
                try:
                    outcomes = iter(await self._write([each for revisions, _ in waiting for each in revisions]))
                except Exception as error:  # a fault in a store must reach those who wait, or they wait for ever
                    for _, future in waiting:
                        if not future.done():
                            future.set_exception(error)
                    continue
                for revisions, future in waiting:
                    own = [next(outcomes) for _ in revisions]
                    if not future.done():
                        future.set_result(own)
        finally:
            self._is_writing = False

    async def _write(self, fresh: list[Revision]) -> Outcomes:
        self.stop_retrying()
        owed, revisions = self._owed, self._owed + fresh
        try:
            outcomes = await asyncio.to_thread(self._save, revisions) if revisions else []
        except (OSError, Refusal) as error:
            if not self.trouble:
                self._warn(f"the table cannot be written, and its changes wait in memory: {error}")
            self.trouble = str(error)
            _, outcomes = await asyncio.to_thread(self._rehearse, revisions)
            self._owed = [each for each, outcome in zip(revisions, outcomes, strict=True) if isinstance(outcome, Row)]
            self._retry = asyncio.get_running_loop().call_later(RETRY_SECONDS, self.commit)
        else:
            self.trouble, self._owed = None, []
        for revision, outcome in zip(owed, outcomes, strict=False):
            if isinstance(outcome, Refusal):
                self._on_lost(revision, outcome)
        return outcomes[len(owed) :]

    def _save(self, revisions: list[Revision]) -> Outcomes:
        outcomes: Outcomes = []

        def change(table: Table) -> Table:
            table, outcomes[:] = revise(table, revisions)
            return table

        self._last_seen = self._store.update(change)
        return outcomes

    def _rehearse(self, revisions: list[Revision]) -> tuple[Table, Outcomes]:
        try:
            table = self._store.read()
        except OSError:
            table = self._last_seen
        return revise(table, revisions)
