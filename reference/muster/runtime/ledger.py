"""A way to the table for asyncio: off the event loop, many changes to a write, and none forgotten.

One write is under way at a time. The changes that are asked for meanwhile wait, and share the next.
`muster.core.engine.ledger` decides what becomes of those that cannot be saved.
"""

import asyncio
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from muster.core.engine.ledger import RETRY_MS, UnsavedChanges, Write
from muster.core.registry.revisions import Result, Revision
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster.runtime.background import Background
from muster.runtime.store import Store


class _Commit(NamedTuple):
    revisions: Sequence[Revision]
    may_be_kept: bool
    results: asyncio.Future[list[Result]]


class Ledger:
    def __init__(
        self,
        store: Store,
        background: Background,
        warn: Callable[[str], None],
        on_lost: Callable[[Row], None] = lambda _: None,
    ) -> None:
        self.unsaved = UnsavedChanges(warn, on_lost)
        self.retry_ms = RETRY_MS
        self._store = store
        self._background = background
        self._waiting: list[_Commit] = []
        self._is_writing = False
        self._retry: asyncio.TimerHandle | None = None

    @property
    def trouble(self) -> str | None:
        """Says why some changes are not saved, if that is so."""
        return self.unsaved.trouble

    async def load(self) -> Table:
        """Reads the table on the disk. Raises `OSError` if it cannot be read."""
        before = self.unsaved.last_seen
        return self._note_seen(await asyncio.to_thread(self._store.read), before)

    async def read(self) -> Table:
        """Reads the table, or else takes the last one seen, and applies the unsaved changes to it (ENG-40)."""
        return await self._apply_in_memory(self.unsaved.write([]))

    def commit(self, *revisions: Revision, keep: bool = True) -> asyncio.Future[list[Result]]:
        """Saves the revisions, in the order of these calls. With none, it only tries the unsaved changes again.

        Without `keep`, a write that fails drops the revisions, and the future has the store's exception.
        """
        results: asyncio.Future[list[Result]] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Commit(revisions, keep, results))
        if not self._is_writing:
            self._is_writing = True
            self._background.start(self._write_all())
        return results

    def stop_retrying(self) -> None:
        if self._retry:
            self._retry.cancel()

    async def _write_all(self) -> None:
        self.stop_retrying()
        try:
            while self._waiting:
                commits, self._waiting = self._waiting, []
                try:
                    await self._write(commits)
                except Exception as error:  # it must reach those who wait, or they wait for ever
                    _fail(commits, error)
        finally:
            self._is_writing = False
            if self.unsaved.revisions:  # ENG-70: try again on a timer
                self._retry = asyncio.get_running_loop().call_later(self.retry_ms / 1000, self.commit)

    async def _write(self, commits: list[_Commit]) -> None:
        write = self.unsaved.write([revision for commit in commits for revision in commit.revisions])
        try:
            if not write.is_empty:
                await asyncio.to_thread(self._store.update, write)
        except Exception as error:  # whatever a store raises, the changes must not be lost (ENG-40)
            _fail([commit for commit in commits if not commit.may_be_kept], error)
            commits = [commit for commit in commits if commit.may_be_kept]
            write = self.unsaved.write([revision for commit in commits for revision in commit.revisions])
            await self._apply_in_memory(write)
            self.unsaved.on_failed(write, error)
        else:
            self.unsaved.on_saved(write)
        in_order = iter(write.new_results)
        for commit in commits:
            results = list(islice(in_order, len(commit.revisions)))
            if not commit.results.done():
                commit.results.set_result(results)

    async def _apply_in_memory(self, write: Write) -> Table:
        before = self.unsaved.last_seen
        try:
            table = self.unsaved.on_read(await asyncio.to_thread(self._store.read))
        except Exception as error:
            table = self.unsaved.on_read(error)
        self._note_seen(table, before)
        return table if write.is_empty else await asyncio.to_thread(write, table)

    def _note_seen(self, table: Table, before: Table) -> Table:
        if self.unsaved.last_seen is before:  # or else a write has ended meanwhile, and knows better
            self.unsaved.last_seen = table
        return table


def _fail(commits: list[_Commit], error: Exception) -> None:
    for commit in commits:
        if not commit.results.done():
            commit.results.set_exception(error)
