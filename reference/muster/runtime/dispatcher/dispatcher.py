"""The dispatcher on asyncio: it runs the operations of `muster.core.dispatcher`, and the timer that starts rounds."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any, Self

from muster.core.dispatcher import deleting, listing, patrol, provisioning, tools
from muster.core.dispatcher import messages as m
from muster.core.dispatcher.context import Context, Memory
from muster.core.dispatcher.settings import Settings, changed
from muster.core.dispatcher.wording import Wording
from muster.core.lock.liveness import Liveness
from muster.core.refusal import Code, Refusal
from muster.core.registry.ownership import Process
from muster.runtime import processes
from muster.runtime.background import Background, start_task
from muster.runtime.clock import wall_clock, zone_named
from muster.runtime.dispatcher.folder import BaseFolder
from muster.runtime.dispatcher.host import SessionHost
from muster.runtime.dispatcher.runner import Runner
from muster.runtime.ledger import Ledger
from muster.runtime.store import FileStore, LockSettings

_USUAL_WORDING = Wording()


class Dispatcher:
    """Use it with `async with`, which runs its timer. An operation gives its answer, or raises `Refusal`."""

    def __init__(
        self,
        settings: Settings,
        host: SessionHost,
        *,
        wording: Wording = _USUAL_WORDING,
        me: Process | None = None,
        clock: Callable[[], int] = wall_clock,
        liveness: Callable[[Process], Liveness] = processes.liveness,
        wait_for_round: Callable[[float], Awaitable[None]] = asyncio.sleep,
        on_alert: Callable[[str], None] = lambda _: None,
        table_mode: int = 0o666,
    ) -> None:
        self.base = BaseFolder(settings.worker_base)
        self._store = FileStore(self.base.table, mode=table_mode)
        self._adopt(settings)
        self.background = Background()
        self.ledger = Ledger(self._store, self.background, self.alert)
        self.me = me or processes.this_process()
        self._runner = Runner(self.base, self.ledger, self.background, host, clock, on_alert)
        self._wording, self._liveness, self._wait_for_round = wording, liveness, wait_for_round
        self._memory = Memory()
        self.spawned = self._memory.spawned
        self._woken_during: set[str] = set()
        self._one_round = asyncio.Lock()  # DSP-62: rounds never overlap
        self._next_round: asyncio.Task[None] | None = None
        self._timer: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self.base.create()
        self._set_timer()
        return self

    async def __aexit__(self, *_: object) -> None:
        """Leaves nothing open: between calls a dispatcher holds tasks, but no descriptor (DSP-64, REG-51)."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.ledger.commit()
        await self.background.finished()
        self.ledger.stop_retrying()

    # Settings

    def configure(self, changes: Mapping[str, Any]) -> None:
        """Changes the settings that `changes` names, for every operation that begins afterwards (DSP-2)."""
        before = self.settings.watch
        self._adopt(changed(self.settings, changes))
        if before.timer_ms != self.settings.watch.timer_ms:
            self._set_timer()

    def _adopt(self, settings: Settings) -> None:
        self._zone = zone_named(settings.time_zone)  # which may refuse, so it comes first
        self.settings, lock = settings, settings.registry_lock
        self._store.settings = LockSettings(lock.stale_ms, lock.timeout_ms, lock.poll_ms)

    def _context(self) -> Context:
        liveness = cache(self._liveness)  # an operation probes each owner once
        return Context(self.settings, self._zone, self._wording, self.me, liveness, self._memory)

    def alert(self, event: str) -> None:
        """Writes a line to both logs (DSP-38), and passes it to `on_alert`."""
        self._runner.alert([event])

    # The patrol

    async def patrol(self) -> None:
        """Returns after a round that began after the call."""
        await asyncio.shield(self._ask_for_round())

    def wake(self, wid: str | None = None) -> None:
        """Starts a round, as a host does when a turn ends. A turn that outran its spawn is judged after that.

        If the host says whose turn it was, no round is spent on a worker that cannot be judged yet.
        """
        self._woken_during |= self._memory.starting & {wid} if wid else self._memory.starting
        if wid not in self._memory.starting:
            self._ask_for_round()

    def _ask_for_round(self) -> asyncio.Task[None]:
        """Gives the next round, which is shared by all who ask before it begins."""
        if self._next_round is None:
            self._next_round = start_task(self._round(), self._tasks)
        return self._next_round

    async def _round(self) -> None:
        async with self._one_round:
            self._next_round = None
            await self._runner.run(patrol.run_round(self._context()))

    def _set_timer(self) -> None:
        """Replaces the timer (DSP-20). It only asks for rounds, so it outlives one that fails (DSP-53)."""
        if self._timer:
            self._timer.cancel()
        interval_ms = self.settings.watch.timer_ms
        self._timer = start_task(self._tick(interval_ms), self._tasks) if interval_ms else None

    async def _tick(self, interval_ms: int) -> None:
        while True:
            await self._wait_for_round(interval_ms / 1000)
            self._ask_for_round()

    # Operations

    async def call_tool(self, name: str, arguments: Any, caller: str | None) -> m.Answer:
        """Runs a tool on an agent's JSON. A failure is an answer too."""
        try:
            match name:
                case "spawn_worker":
                    return await self.spawn(m.read_arguments(arguments, m.Spawn), caller)
                case "list_workers":
                    return await self.list_workers(m.read_arguments(arguments, m.ListWorkers), caller)
                case "report_usage":
                    session = m.read_arguments(arguments, m.ReportUsage).session_id or caller
                    return await self.usage(m.Target(session_id=session))
                case "delete_worker":
                    return await self.delete(m.read_arguments(arguments, m.Delete), caller)
            raise Refusal(Code.NOT_FOUND, f"there is no tool {name!r}")
        except Refusal as refusal:
            return m.failure(refusal)

    async def spawn(self, order: m.Spawn, caller: str | None = None) -> m.Spawned:
        try:
            return await self._runner.run(provisioning.spawn(self._context(), order, caller or None))
        finally:
            if over := self._woken_during - self._memory.starting:
                self._woken_during -= over
                self._ask_for_round()

    async def list_workers(self, wanted: m.ListWorkers, caller: str | None = None) -> m.Workers:
        return await self._runner.run(listing.list_workers(self._context(), wanted, caller))

    async def usage(self, target: m.Target) -> m.UsageReport:
        return await self._runner.run(tools.usage(self._context(), target))

    async def delete(self, request: m.Delete, caller: str | None = None) -> m.Deleted:
        return await self._runner.run(deleting.delete(self._context(), request, caller))

    async def archive(self, target: m.Target) -> m.Archived:
        return await self._runner.run(tools.archive(self._context(), target))

    async def presets(self) -> m.Presets:
        return await self._runner.run(tools.presets(self._context()))

    async def select_preset(self, choice: m.SelectPreset) -> m.PresetSelected:
        return await self._runner.run(tools.select_preset(self._context(), choice))
