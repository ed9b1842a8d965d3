"""Gives what a worker has left in the folder: its report, receipt, output and usage."""

import asyncio
import codecs
from contextlib import suppress
from pathlib import Path

from muster.core.dispatcher import messages as m
from muster.core.refusal import Code, Refusal
from muster.core.server import messages as s
from muster.runtime.dispatcher import Dispatcher
from muster.runtime.server import records
from muster.runtime.server.callers import Caller, Waits
from muster.runtime.server.host import ProcessHost
from muster.runtime.server.receipts import read_receipts

_OUTPUT_BYTES = 1 << 18


class Reading:
    def __init__(self, dispatcher: Dispatcher, host: ProcessHost, waits: Waits) -> None:
        self._dispatcher, self._host, self._waits = dispatcher, host, waits
        self._base = dispatcher.base.path

    async def require_worker(self, wid: str | None) -> None:
        if wid and wid not in self._host.by_wid:
            records.row_of(await self._dispatcher.ledger.read(), wid)

    async def report(self, worker: s.OneWorker, _: Caller) -> s.Report:
        return await asyncio.to_thread(
            records.read_report, self._base, await self._dispatcher.ledger.read(), worker.wid
        )

    async def receipts(self, target: s.ReceiptsOf, _: Caller) -> s.Receipts:
        if not (receipts := await asyncio.to_thread(read_receipts, self._base, target.wid)):
            await self.require_worker(target.wid)
        return s.Receipts(receipts=receipts)

    async def usage(self, target: m.Target, caller: Caller) -> m.UsageReport:
        """Tells a session's usage, from its record if this server no longer has it."""
        name = target.session_id or target.wid or caller.session_id
        if not name:
            raise Refusal(Code.BAD_INPUT, "wid or sessionId required")
        if ours := self._host.session(name):
            is_blank = ours.runner is None
            return m.UsageReport(
                session_id=ours.id, running=ours.has_turn, blank=is_blank, usage=ours.usage, agent_preset=ours.preset
            )
        folder = records.session_folder(self._base, name) if target.session_id else await self._folder_of(name)
        if folder is None:
            raise Refusal(Code.NOT_FOUND, f"there is no session {name[:80]!r}")
        return m.UsageReport(
            session_id=folder.name, running=False, blank=False, usage=records.read_record(folder).usage
        )

    async def output(self, wanted: s.OutputFrom, caller: Caller) -> s.Output:
        ours, offset = self._host.session(wanted.wid), int(wanted.offset)
        log = (ours.folder if ours else await self._folder_of(wanted.wid)) / records.LOG

        def read() -> s.Output:
            data = b""
            with suppress(FileNotFoundError), log.open("rb") as file:
                file.seek(offset)
                data = file.read(_OUTPUT_BYTES)
            text, used = codecs.utf_8_decode(data, "replace", False)  # half a character waits for its other half
            return s.Output(
                text=text, offset=offset + used, busy=bool(ours and ours.has_turn) or len(data) == _OUTPUT_BYTES
            )

        if ours and not read().text:
            await self._waits.until(
                caller, lambda: read().text or not ours.has_turn, int(wanted.wait_seconds), ours.followers
            )
        return read()

    async def _folder_of(self, wid: str) -> Path:
        row = records.row_of(await self._dispatcher.ledger.read(), wid)
        if folder := records.session_folder(self._base, row.get("sess")):
            return folder
        raise Refusal(Code.NOT_FOUND, f"the session of {wid} has been deleted")
