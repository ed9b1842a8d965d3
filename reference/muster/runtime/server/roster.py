"""Says what workers are doing. A verdict comes from the table, and a live state from the session."""

import asyncio
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, get_args

import msgspec

from muster.core.dispatcher.listing import is_deleted
from muster.core.edits import is_terminal
from muster.core.engine.deliverables import HEADER_BYTES, read_report
from muster.core.registry.ownership import owner_of
from muster.core.registry.row import Row, Status
from muster.core.registry.table import Table
from muster.core.server import messages as s
from muster.core.server import replies
from muster.runtime.dispatcher import Dispatcher
from muster.runtime.server import access, records
from muster.runtime.server.callers import Caller
from muster.runtime.server.host import ProcessHost

# Up to this many wids are each searched for in the table's bytes. For more, it is quicker to read every row.
_FEW = 16
_SHOWN_AT_WORK = 200
_FINAL = frozenset(status for status in Status if is_terminal(status))


class _Live(NamedTuple):
    session_id: str
    state: s.LiveState
    plan: s.Plan | None
    queued_turns: int


class View:
    """The workers at one moment. It shares nothing that changes, so a thread can work on it."""

    def __init__(self, dispatcher: Dispatcher, host: ProcessHost, table: Table) -> None:
        self.table = table
        self._folder, self._base = dispatcher.base, dispatcher.base.path
        sessions = host.by_wid.values()
        self._live = {each.wid: _Live(each.id, each.state, each.plan, len(each.mail)) for each in sessions}
        self._unjudged = dict(dispatcher.spawned)
        self._wids = {each.id: each.wid for each in sessions}
        self._other_servers = set(access.live_servers(self._base)) - {dispatcher.me.pid}

    def rows_named(self, wids: Sequence[str]) -> list[Row]:
        """Gives each wid's row, or refuses. A worker of ours whose row has vanished is still there (DSP-54)."""
        find = self.table.find if len(wids) <= _FEW else {row.wid: row for row in self.table.rows}.get
        rows = [find(wid) or self._unjudged.get(wid) for wid in wids]
        if missing := [wid for wid, row in zip(wids, rows, strict=True) if row is None]:
            raise records.unknown_worker(missing[0])
        return list(filter(None, rows))

    def rows_of(self, parent: str | None) -> list[Row]:
        """Lists the workers that a session has spawned, or with none all, newest first."""
        if parent:
            rows = [row for row in self.table.rows_mentioning(f"parent={parent}") if row.get("parent") == parent]
        else:
            rows = self.table.rows
        return [row for row in reversed(rows) if not is_deleted(row)]

    def state_of(self, row: Row) -> s.LiveState:
        if live := self._live.get(row.wid):
            return live.state
        if row.wid in self._unjudged:
            return "starting"
        if row.status not in _FINAL:
            return "unknown"
        owner = owner_of(row) if self._other_servers else None
        return "unknown" if owner and owner.pid in self._other_servers else "gone"

    def is_finished(self, row: Row) -> bool:
        return row.status in _FINAL and self.state_of(row) not in s.AT_WORK

    def entries(self, rows: Sequence[Row]) -> list[s.Entry]:
        names = self._folder.sidecars.short_names([row.wid for row in rows])
        self._find_wids({parent for row in rows if "parent=" in row.extra and (parent := row.get("parent"))})
        return [
            s.Entry(
                row.wid,
                row.status,
                row.get("sess"),
                f"{row.wid}·{names[row.wid]}" if row.wid in names else row.wid,
                row.get("ws") if "ws=" in row.extra or "workspace=" in row.extra else None,
                row.started_at,
                self.state_of(row),
                self._wids.get(row.get("parent") or "") if "parent=" in row.extra else None,
            )
            for row in rows
        ]

    def details(self, rows: Sequence[Row], with_replies: bool = True) -> list[s.Details]:
        ended = [row for row in rows if row.status in _FINAL and with_replies]
        reports, limit = records.find_reports(self._base, self.table, ended), replies.share_of(len(rows) or 1)
        return [
            self._details(row, entry, reports.get(row.wid), limit)
            for row, entry in zip(rows, self.entries(rows), strict=True)
        ]

    def _details(self, row: Row, entry: s.Entry, report: Path | None, limit: int) -> s.Details:
        details = s.Details(**msgspec.structs.asdict(entry), reason=row.get("fail"))
        if report:
            with suppress(OSError):  # it was removed just now
                data = report.read_bytes()
                reason = read_report(report.name, data[:HEADER_BYTES]).reason or details.reason  # with its spaces
                reply = replies.cut(replies.reply_in(data, row), limit, str(report)) if reason is None else None
                details = msgspec.structs.replace(details, report=str(report), reason=reason, reply=reply)
        live, folder = self._live.get(row.wid), records.session_folder(self._base, entry.session_id)
        if live and live.state in s.AT_WORK:
            log = str(self._base / records.SESSIONS / live.session_id / records.LOG)
            plan = live.plan and msgspec.structs.replace(live.plan, plan=replies.cut(live.plan.plan, limit, log))
            return msgspec.structs.replace(details, approval=plan, queued_turns=live.queued_turns)
        if folder and entry.state != "unknown" and (last := records.read_record(folder).follow_up):
            reply = replies.cut(last.reply, limit, str(folder / records.LOG))
            return msgspec.structs.replace(details, follow_up=msgspec.structs.replace(last, reply=reply))
        return details

    def status(self, rows: Sequence[Row], shown: list[s.Details]) -> s.Status:
        statuses, states = Counter([row.status for row in rows]), Counter(map(self.state_of, rows))
        return s.Status(
            total=len(rows),
            by_status={status: statuses[status] for status in Status},
            by_state={state: states[state] for state in get_args(s.LiveState)},
            workers=shown,
        )

    def at_work(self, rows: Iterable[Row]) -> list[Row]:
        ours = (row for row in rows if row.wid in self._live or row.wid in self._unjudged)
        return [row for row in ours if not self.is_finished(row)]

    def _find_wids(self, sessions: set[str]) -> None:
        """Learns the wids of the sessions that this server no longer has, or never had."""
        if unknown := sessions - self._wids.keys():
            mentions = (row for session in unknown for row in self.table.rows_mentioning(f"sess={session}"))
            for row in mentions if len(unknown) <= _FEW else self.table.rows:
                self._wids.setdefault(row.get("sess") or "", row.wid)
            self._wids.pop("", None)


class Roster:
    def __init__(self, dispatcher: Dispatcher, host: ProcessHost) -> None:
        self._dispatcher, self._host = dispatcher, host

    async def view(self) -> View:
        return View(self._dispatcher, self._host, await self._dispatcher.ledger.read())

    def table_version(self) -> object:
        """Gives a value that changes when the table does."""
        with suppress(OSError):
            status = os.stat(self._dispatcher.base.table)
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None

    async def workers(self, listing: s.Listing, caller: Caller) -> s.WorkersAndPlans:
        view, parent = await self.view(), None if listing.all == "true" else caller.session_id
        hidden = set() if listing.archived == "true" else self._host.archived()
        entries = await asyncio.to_thread(lambda: view.entries(view.rows_of(parent)))
        sessions = (each for each in self._host.by_id.values() if parent is None or each.parent == caller.wid)
        return s.WorkersAndPlans(
            workers=[entry for entry in entries if entry.session_id not in hidden],
            approvals=[session.plan for session in sessions if session.plan],
        )

    async def list_workers(self, wanted: s.ListWorkers, caller: Caller) -> s.WorkerList:
        view = await self.view()

        def describe() -> s.WorkerList:
            rows = view.rows_of(None if wanted.all else caller.session_id)
            rows = rows if wanted.include_dead else view.at_work(rows)
            entries = view.entries(rows[: wanted.limit])
            return s.WorkerList(domain=caller.session_id, all=wanted.all, count=len(rows), workers=entries)

        return await asyncio.to_thread(describe)

    async def status(self, wanted: s.AnyWorker, caller: Caller) -> s.Status:
        view = await self.view()

        def describe() -> s.Status:
            if wanted.wid:
                rows = view.rows_named([wanted.wid])
                return view.status(rows, view.details(rows))
            rows = view.rows_of(caller.session_id)
            return view.status(rows, view.details(view.at_work(rows)[:_SHOWN_AT_WORK], with_replies=False))

        return await asyncio.to_thread(describe)
