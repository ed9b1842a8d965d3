"""A way to the table for asyncio: off the event loop, many changes to a write, and none forgotten."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from muster.core.refusal import Code, Refusal
from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.revisions import Result, Revision, revise
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster.runtime.background import Background
from muster.runtime.store import Store

RETRY_SECONDS = 1.0


class _Commit(NamedTuple):
    revisions: Sequence[Revision]
    may_be_owed: bool
    results: asyncio.Future[list[Result]]


class Ledger:
    """A change that cannot be saved is owed: it counts as made, and goes with every write until one succeeds.

    If the table has moved on by then, the disk wins, and `on_lost` gets the row as it was judged. But a change whose
    row is missing stays owed, since the table may only have been moved aside.
    """

    def __init__(
        self,
        store: Store,
        background: Background,
        warn: Callable[[str], None],
        on_lost: Callable[[Row], None] = lambda _: None,
    ) -> None:
        self.trouble: str | None = None  # why the last write failed
        self._store = store
        self._background = background
        self._warn = warn
        self._on_lost = on_lost
        self._last_seen = Table()
        self._is_unreadable = False
        self._owed: list[Revision] = []
        self._waiting: list[_Commit] = []
        self._is_writing = False
        self._retry: asyncio.TimerHandle | None = None

    async def load(self) -> Table:
        """The table on disk. Raises `OSError` if it cannot be read."""
        self._last_seen = await asyncio.to_thread(self._look)
        return self._last_seen

    async def read(self) -> Table:
        """The table, or if it cannot be read the last one seen, with the changes that are owed."""
        table, _ = await self._rehearse(self._owed)
        return table

    def commit(self, *revisions: Revision, owe: bool = True) -> asyncio.Future[list[Result]]:
        """Revisions take effect in the order of these calls. With none, this only saves what is owed.

        Without `owe`, a write that fails drops the revisions, and the future has the store's exception.
        """
        results: asyncio.Future[list[Result]] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Commit(revisions, owe, results))
        if not self._is_writing:
            self._is_writing = True
            self._background.start(self._write_all())
        return results

    def stop_retrying(self) -> None:
        if self._retry:
            self._retry.cancel()

    async def _write_all(self) -> None:
        try:
            while self._waiting:
                commits, self._waiting = self._waiting, []
                try:
                    await self._write(commits)
                except Exception as error:  # a fault in a store must reach those who wait, or they wait for ever
                    _fail(commits, error)
        finally:
            self._is_writing = False
            if self._owed:
                self._retry = asyncio.get_running_loop().call_later(RETRY_SECONDS, self.commit)

    async def _write(self, commits: list[_Commit]) -> None:
        self.stop_retrying()
        owed = self._owed
        revisions = owed + _revisions_of(commits)
        try:
            results = await asyncio.to_thread(self._save, revisions) if revisions else []
        except Exception as error:  # whatever a store raises, the change must not be lost
            _fail([commit for commit in commits if not commit.may_be_owed], error)
            commits = [commit for commit in commits if commit.may_be_owed]
            results = await self._owe(owed + _revisions_of(commits), error)
        else:
            self._owed = [each for each, result in zip(owed, results, strict=False) if _is_missing(result)]
            self.trouble = f"the row of {self._owed[0].judged.wid} is missing" if self._owed else None
        in_order = iter(results)
        for revision in owed:
            if isinstance(result := next(in_order), Refusal) and not _is_missing(result):
                self._warn(f"an unsaved change to {revision.judged.wid} was dropped: {result}")
                self._on_lost(revision.judged)
        for commit in commits:
            own = list(islice(in_order, len(commit.revisions)))
            if not commit.results.done():
                commit.results.set_result(own)

    async def _owe(self, revisions: list[Revision], error: Exception) -> list[Result]:
        _, results = await self._rehearse(revisions)
        self._owed = [
            each
            for index, (each, result) in enumerate(zip(revisions, results, strict=True))
            if isinstance(result, Row) or (index < len(self._owed) and _is_missing(result))
        ]
        if self._owed and not self.trouble:
            self._warn(f"the table cannot be written, and its changes wait in memory: {error}")
        self.trouble = str(error) if self._owed else None
        return results

    def _save(self, revisions: list[Revision]) -> list[Result]:
        results: list[Result] = []

        def change(table: Table) -> Table:
            table, results[:] = revise(table, revisions)
            return table

        self._last_seen = self._store.update(change)
        return results

    def _look(self) -> Table:
        """Between two rounds most tables do not change, and then their rows need not be read again."""
        table, known = self._store.read(), self._last_seen
        return known if table.to_bytes() == known.to_bytes() else table

    async def _rehearse(self, revisions: list[Revision]) -> tuple[Table, list[Result]]:
        before = self._last_seen
        try:
            table = await asyncio.to_thread(self._look)
            if foreign := foreign_format(table):
                raise Refusal(Code.NOT_A_TABLE, foreign)
            self._is_unreadable = False
        except Exception as error:
            if not self._is_unreadable:
                self._warn(f"the table cannot be read, so the last one that was seen stands in for it: {error}")
            table, self._is_unreadable = self._last_seen, True
        if self._last_seen is before:  # or else a write has ended meanwhile, and knows better
            self._last_seen = table
        return await asyncio.to_thread(revise, table, revisions) if revisions else (table, [])


def _is_missing(result: Result) -> bool:
    return isinstance(result, Refusal) and result.code is Code.NOT_FOUND


def _revisions_of(commits: list[_Commit]) -> list[Revision]:
    return [revision for commit in commits for revision in commit.revisions]


def _fail(commits: list[_Commit], error: Exception) -> None:
    for commit in commits:
        if not commit.results.done():
            commit.results.set_exception(error)
