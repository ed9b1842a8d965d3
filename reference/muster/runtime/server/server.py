"""Joins a dispatcher to a host of processes. The first turn's result is the verdict, and nothing is run twice."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import msgspec

from muster.core.dispatcher.settings import Settings, Watch
from muster.core.registry.row import Row
from muster.core.server.delegation import DEFAULT_MAX_DEPTH
from muster.core.server.receipts import receipt
from muster.runtime.dispatcher import Dispatcher, Wording
from muster.runtime.dispatcher.http import listening
from muster.runtime.server import access, folder, presence
from muster.runtime.server.host import ProcessHost
from muster.runtime.server.reports import Reports
from muster.runtime.server.router import Router
from muster.runtime.server.session import Program

# A server counts as dead only when its workers are, so its rows need no grace. The timer is there to notice those.
_WATCH = Watch(enabled=True, interval_ms=2000, recover=True, grace_ms=0, max_retries=0)
_UPKEEP_SECONDS = 1
# How long a server that is stopping tries to write its verdicts. With the reports on disk, the next one can do that.
_LAST_ROUNDS_SECONDS = 8


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    """Says what a spawn may ask for, and what it gets if it does not ask. An empty default is none."""

    presets: Sequence[str]
    max_workers: int
    max_depth: int = DEFAULT_MAX_DEPTH
    default_provider: str = ""
    default_model: str = ""
    default_effort: str = ""
    brief_roots: tuple[str, ...] | None = None
    workspace_roots: tuple[str, ...] | None = None


class Server:
    """`token` is None for the one in the folder. `on_alert` gets each line that goes to `alerts.log`."""

    def __init__(
        self,
        base: Path,
        token: str | None,
        program: Program,
        policy: Policy,
        on_alert: Callable[[str], None],
    ) -> None:
        folder.prepare(base)
        self._base, self._on_alert = base, on_alert
        self._has_token_file = token is None
        self._token = token or access.ensure_token(base)
        self._presence = presence.Presence(base)
        self._reports = Reports(base / "results", self._alert, lambda wid: self._dispatcher.wake(wid))
        self._host = ProcessHost(
            base,
            program,
            policy.presets,
            policy.max_workers,
            reports=self._reports,
            presence=self._presence,
            row_of=lambda wid: self._dispatcher.spawned[wid],
            alert=self._alert,
        )
        settings = Settings(
            worker_base=str(base),
            token=self._token,
            default_provider=policy.default_provider,
            default_model=policy.default_model,
            default_effort=policy.default_effort,
            brief_roots=policy.brief_roots,
            workspace_roots=policy.workspace_roots,
            watch=_WATCH,
            delete_any_session=True,
        )
        self._dispatcher: Dispatcher = Dispatcher(
            settings,
            self._host,
            # We write the report and the receipt, so the worker gets its brief with nothing added.
            wording=Wording(prompt=lambda worker, _: worker.brief, receipt=self._receipt),
            me=self._presence.me,
            liveness=partial(presence.liveness, base),
            on_alert=self._pass_on_alert,
            table_mode=0o600,  # a row holds the first words of a brief
        )
        self._router = Router(self._dispatcher, self._host, self._reports, policy.max_depth)
        self._is_hurried = False

    @asynccontextmanager
    async def running(self, port: int) -> AsyncIterator[str]:
        """Gives the address. On leaving, every process has ended, and `unfinished` says what could not be saved."""
        dispatcher = self._dispatcher
        self._presence.take_lock()
        async with dispatcher:
            try:
                async with listening(self._router.application(), port) as port:
                    url = f"http://127.0.0.1:{port}{dispatcher.settings.route_prefix}"
                    await dispatcher.patrol()
                    with access.announced(self._base, url) as announce_again:
                        upkeep = asyncio.create_task(self._keep_up(announce_again))
                        try:
                            yield url
                        finally:
                            upkeep.cancel()
                            self._router.waits.close()
            finally:
                await self._host.close()
                await self._save_verdicts()
                self._host.feed.flush()
        self._presence.release()

    def hurry(self) -> None:
        """Kills every worker at once, and gives up waiting for a disk that takes no report."""
        self._is_hurried = True
        self._host.kill()

    def unfinished(self) -> list[str]:
        """Says, for each worker of ours that has no verdict on the disk, what that means."""
        lost = self._reports.unwritten()
        waiting = [wid for wid in self._dispatcher.spawned if wid not in lost]
        return [
            *(f"the result of {wid} is lost, as its report could not be written" for wid in lost),
            *(
                f"the row of {wid} has no verdict; once the table is in order, start a server to give it"
                for wid in waiting
            ),
        ]

    async def _keep_up(self, announce_again: Callable[[], None]) -> None:
        """Does what no event calls for: it mends the folder, retries writes, and tells of a dead server's mail."""
        last_trouble = ""
        while True:
            try:
                if not self._presence.is_in_place:
                    self._restore_folder(announce_again)
                for wid in self._presence.take_lost_mail():
                    self._alert(f"{wid}: its server died before the turns for its messages were over")
                last_trouble = ""
            except Exception as trouble:
                if str(trouble) != last_trouble:
                    self._alert(f"the server's folder is out of order: {trouble}")
                last_trouble = str(trouble)
            self._host.feed.flush()
            await self._reports.keep(self._dispatcher.spawned)
            await asyncio.sleep(_UPKEEP_SECONDS)

    def _restore_folder(self, announce_again: Callable[[], None]) -> None:
        folder.prepare(self._base)
        if self._has_token_file:
            access.ensure_token(self._base, self._token)
        self._presence.take_lock()
        announce_again()
        self._alert(f"the server's files in {self._base} were removed while it ran; it has put back what it can")

    async def _save_verdicts(self) -> None:
        """Runs rounds until every row of ours has its verdict. It waits for ever only for a report."""
        dispatcher, loop = self._dispatcher, asyncio.get_running_loop()
        dispatcher.configure({"watch": {"provisioningStaleMs": 0}, "registryLock": {"timeoutMs": 1000}})
        deadline = loop.time() + _LAST_ROUNDS_SECONDS
        if unwritten := self._reports.unwritten():
            self._alert(f"waiting to write the reports of {', '.join(unwritten)}; another signal gives them up")
        await dispatcher.patrol()  # a spawn that was cut short needs one round to be reconciled, and one to be judged
        while True:
            await self._reports.keep(dispatcher.spawned)
            await dispatcher.patrol()
            may_give_up = self._is_hurried or (loop.time() > deadline and not self._reports.unwritten())
            if may_give_up or not self.unfinished():
                return
            await asyncio.sleep(_UPKEEP_SECONDS / 2)

    def _alert(self, event: str) -> None:
        self._dispatcher.alert(event)

    def _pass_on_alert(self, event: str) -> None:
        self._on_alert(event)
        self._host.feed.tell("alert", None, event)

    def _receipt(self, row: Row, report: str) -> str:
        session = self._host.by_id.get(row.get("sess") or "")
        return receipt(row, report if Path(report).exists() else "", session.reply or "" if session else "")
