"""The dispatcher: its operations, its settings and its timer."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import cache
from typing import Any, Self

from muster.core.dispatcher import listing, targets
from muster.core.dispatcher import messages as m
from muster.core.dispatcher.settings import Settings, changed
from muster.core.dispatcher.wording import Wording
from muster.core.lock.liveness import Liveness
from muster.core.refusal import Code, Refusal
from muster.core.registry.ownership import Process
from muster.core.registry.row import Row
from muster.runtime import processes
from muster.runtime.background import Background
from muster.runtime.clock import wall_clock, zone_named
from muster.runtime.dispatcher import deleting, spawning
from muster.runtime.dispatcher.context import Context
from muster.runtime.dispatcher.folder import BaseFolder
from muster.runtime.dispatcher.host import SessionHost
from muster.runtime.dispatcher.patrol import Patrol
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
        self._host, self._clock, self._liveness = host, clock, liveness
        self._wording, self._wait_for_round = wording, wait_for_round
        self._on_alert = on_alert
        self.spawned: dict[str, Row] = {}
        self._unmarked: set[str] = set()
        self._starting: set[str] = set()
        self._woken_during: set[str] = set()
        self._patrol = Patrol()
        self._one_round = asyncio.Lock()
        self._next_round: asyncio.Task[None] | None = None
        self._timer: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self.base.create()
        self._set_timer()
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.ledger.commit()
        await self.background.finished()
        self.ledger.stop_retrying()

    # Settings

    def configure(self, changes: Mapping[str, Any]) -> None:
        before = self.settings.watch
        self._adopt(changed(self.settings, changes))
        if (before.enabled, before.interval_ms) != (self.settings.watch.enabled, self.settings.watch.interval_ms):
            self._set_timer()

    def _adopt(self, settings: Settings) -> None:
        self._zone = zone_named(settings.time_zone)  # which may refuse, so it comes first
        self.settings, lock = settings, settings.registry_lock
        self._store.settings = LockSettings(lock.stale_ms, lock.timeout_ms, lock.poll_ms)

    def _context(self) -> Context:
        return Context(
            settings=self.settings,
            zone=self._zone,
            base=self.base,
            ledger=self.ledger,
            host=self._host,
            wording=self._wording,
            me=self.me,
            clock=self._clock,
            liveness=cache(self._liveness),  # an operation probes each owner once
            background=self.background,
            starting=self._starting,
            spawned=self.spawned,
            unmarked=self._unmarked,
            on_alert=self._on_alert,
        )

    def alert(self, event: str) -> None:
        """Writes a line to both logs (DSP-38), and passes it to `on_alert`."""
        self._context().alert(event)

    # The patrol

    async def patrol(self) -> None:
        """Returns after a round that began after the call."""
        await asyncio.shield(self._ask_for_round())

    def wake(self) -> None:
        """For a host to call when a turn ends. A turn that outran its own spawn is judged when that is over."""
        self._woken_during |= self._starting
        self._ask_for_round()

    def _ask_for_round(self) -> asyncio.Task[None]:
        """All who ask during one round share the next."""
        if self._next_round is None:
            self._next_round = self._in_background(self._round())
        return self._next_round

    async def _round(self) -> None:
        async with self._one_round:
            self._next_round, context = None, self._context()
            try:
                await self._patrol.run_round(context)
            except Exception as error:  # whatever went wrong, there is a next round (DSP-53)
                context.alert(f"a round was cut short: {str(error) or type(error).__name__}")

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._in_background(self._tick()) if self.settings.watch.enabled else None

    async def _tick(self) -> None:
        while True:
            await self._wait_for_round(self.settings.watch.interval_ms / 1000)
            self._ask_for_round()

    def _in_background(self, work: Coroutine[object, object, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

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
            return await spawning.spawn(self._context(), order, caller or None)
        finally:
            if over := self._woken_during - self._starting:
                self._woken_during -= over
                self._ask_for_round()

    async def list_workers(self, wanted: m.ListWorkers, caller: str | None = None) -> m.Workers:
        context = self._context()
        table = await context.read()
        sessions = await context.sessions_if_known()

        def describe() -> list[m.Listed]:
            rows = listing.shown_rows(table, wanted, caller, sessions, context.zone)
            names = self.base.sidecars.short_names(row.wid for row in rows)
            return [listing.listed(row, names, sessions, self.me) for row in rows]

        workers = await context.offload(describe)
        return m.Workers(domain=caller, all=wanted.all, count=len(workers), workers=workers)

    async def usage(self, target: m.Target) -> m.UsageReport:
        name = await self._session(target)
        if session := (await self._context().sessions()).get(name):
            return listing.usage_of(session)
        raise Refusal(Code.NOT_FOUND, f"the host has no session {name[:80]!r}")

    async def delete(self, request: m.Delete, caller: str | None = None) -> m.Deleted:
        return await deleting.delete(self._context(), request, caller)

    async def archive(self, target: m.Target) -> m.Archived:
        session = await self._session(target)
        await self._context().ask("workspace.archiveSession", self._host.archive, session)
        return m.Archived(session_id=session)

    async def presets(self) -> m.Presets:
        return m.Presets(presets=list(await self._context().ask("agentPreset.list", self._host.presets)))

    async def select_preset(self, choice: m.SelectPreset) -> m.PresetSelected:
        step, session = "agentPreset.select", choice.session_id
        outcome, detail = await self._context().ask(step, self._host.select_preset, session, choice.agent_preset)
        if outcome == "locked":
            raise m.Failed(step, Code.AGENT_PRESET_LOCKED, f"session {session} has had a turn, so its preset is fixed")
        if outcome == "no-agent":
            raise m.Failed(step, Code.PRESET_SELECT_REFUSED, f"session {session} has no live agent", detail)
        return m.PresetSelected(session_id=session, agent_preset=choice.agent_preset)

    async def _session(self, target: m.Target) -> str:
        return target.session_id or targets.session_named(await self._context().read(), target.wid)
