"""The lock profile's requests."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache
from pathlib import Path

from muster.core import edits
from muster.core.refusal import Code, Refusal
from muster.core.registry.ownership import is_own, owner_of
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster.runtime.clock import wall_clock
from muster.runtime.processes import liveness, this_process
from muster.runtime.store import FileStore, LockSettings
from muster_conformance.profiles.lock import messages as m
from muster_tools.adapter.server import handles

_store = lru_cache(1)(FileStore)


def _update(request: m.Locked, change: Callable[[Table], Table]) -> Table:
    try:
        return _store(request.path, LockSettings(request.stale_ms, request.timeout_ms, request.poll_ms)).update(change)
    except OSError as error:
        raise Refusal(Code.IO_ERROR, str(error)) from None


def _row(table: Table, wid: str) -> Row:
    if row := table.find(wid):
        return row
    raise Refusal(Code.NOT_FOUND, f"the table has no row for {wid!r}")


@handles(m.Add)
def _add(request: m.Add) -> None:
    _update(request, lambda table: edits.add_row(table, request.wid, {}, this_process(), wall_clock()))


@handles(m.Increment)
def _increment(request: m.Increment) -> m.Counted | Awaitable[m.Counted]:
    def count_in(table: Table) -> int:
        return int(_row(table, request.wid).get("count") or 0)

    def change(table: Table) -> Table:
        if request.pause:
            Path(request.pause).touch()
            while Path(request.pause).exists():
                time.sleep(0.001)
        return table.replace(edits.with_tokens(_row(table, request.wid), {"count": str(count_in(table) + 1)}))

    def increment() -> m.Counted:
        return m.Counted(count=count_in(_update(request, change)))

    return asyncio.to_thread(increment) if request.pause else increment()


@handles(m.JudgeOwner)
def _owner(request: m.JudgeOwner) -> m.Standing:
    try:
        row = _row(FileStore(request.path).read(), request.wid)
    except OSError as error:
        raise Refusal(Code.IO_ERROR, str(error)) from None
    if is_own(row, this_process()):
        return m.Standing(owner="self")
    owner = owner_of(row)
    return m.Standing(owner=liveness(owner) if owner else "unknown")
