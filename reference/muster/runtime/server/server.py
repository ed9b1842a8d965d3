"""Wires a dispatcher to a host of processes. The first turn's outcome is the verdict, and nothing is run twice."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from muster.core.dispatcher.settings import Settings, Watch
from muster.core.engine import receipts
from muster.core.refusal import Refusal
from muster.core.registry.row import Row
from muster.core.registry.text import well_formed
from muster.runtime.clock import wall_clock
from muster.runtime.dispatcher import Dispatcher, Wording
from muster.runtime.dispatcher.http import application, listening
from muster.runtime.engine.reports import write_report
from muster.runtime.server.access import announced
from muster.runtime.server.desk import Desk
from muster.runtime.server.host import ProcessHost
from muster.runtime.server.seat import Program, Seat
from muster.runtime.supervisor import Outcome

# Workers die with their server, so a dead server's rows need no grace. The timer is only there to notice those.
_WATCH = Watch(enabled=True, interval_ms=2000, recover=True, grace_ms=0, max_retries=0)


class Server:
    def __init__(self, base: Path, token: str, program: Program, presets: Sequence[str], cap: int) -> None:
        self.host = ProcessHost(base, program, presets, cap, self._conclude)
        settings = Settings(worker_base=str(base), token=token, watch=_WATCH, delete_any_session=True)
        # We write the report and the receipt, so the worker gets its brief with nothing added.
        wording = Wording(prompt=lambda worker, _: worker.brief, receipt=self._receipt)
        self._dispatcher = Dispatcher(settings, self.host, wording=wording)
        self._is_closing = False

    @asynccontextmanager
    async def running(self, port: int) -> AsyncIterator[str]:
        """Gives the address. On leaving, every process has ended and every own row has its verdict."""
        dispatcher = self._dispatcher
        app = application(dispatcher, Desk(dispatcher, self.host).handlers())
        async with dispatcher:
            try:
                async with listening(app, port) as port:
                    url = f"http://127.0.0.1:{port}{dispatcher.settings.route_prefix}"
                    await dispatcher.patrol()
                    with announced(dispatcher.base.path, url):
                        yield url
            finally:
                self._is_closing = True
                await self.host.close()
                # A spawn that was cut short needs one round to be reconciled, and one to be judged.
                dispatcher.configure({"watch": {"provisioningStaleMs": 0}})
                await dispatcher.patrol()
                await dispatcher.patrol()

    async def _conclude(self, seat: Seat, brief: str, outcome: Outcome) -> None:
        """Writes the report from which the next round takes its verdict. With no report, that is FAILED."""
        reply, error = well_formed(outcome.text), None
        if outcome.kind != "completed":
            reply, error = "", reply or f"the turn was {outcome.kind}"
            error += ", as the server was shut down" * self._is_closing
        seat.reply = reply[: 10 * receipts.REPLY_LIMIT]
        base = self._dispatcher.base
        try:
            if row := (await self._dispatcher.ledger.read()).find(seat.wid):
                await asyncio.to_thread(write_report, base.results, row, brief, reply, error)
        except (OSError, Refusal) as trouble:
            base.alerts_log.write(wall_clock(), f"{seat.wid}: its report was not written: {trouble}")
        finally:
            seat.is_concluded = True
            self._dispatcher.wake()

    def _receipt(self, row: Row, report: str) -> str:
        seat = self.host.seats.get(row.get("sess") or "")
        written = report if Path(report).exists() else ""
        return receipts.receipt(row, row.get("fail") or "", written, seat.reply if seat else "")
