"""The engine as its host sees it. `muster.core.engine.engine` says how it works, and makes every decision."""

import asyncio
import os
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

from muster.core.engine import rows
from muster.core.engine.arguments import Send, Spawn, Stop, checked
from muster.core.engine.attempts import State
from muster.core.engine.ledger import RETRY_MS
from muster.core.engine.mail import DEFAULT_CAP
from muster.core.engine.rounds import Recovery
from muster.core.engine.sessions import Session, Sessions
from muster.core.lock.liveness import Liveness
from muster.core.refusal import Code, Refusal
from muster.core.registry.ownership import Process
from muster.core.registry.row import Row
from muster.runtime import processes
from muster.runtime.clock import wall_clock
from muster.runtime.engine.mailbox import Mailbox
from muster.runtime.engine.runner import Agent, Runner
from muster.runtime.files import hide_from_git
from muster.runtime.logs import Log
from muster.runtime.store import FileStore, Store

_CLEAN_UP_SECONDS = 3.0  # for an agent whose turn has been cancelled

_open_engines: weakref.WeakValueDictionary[object, Runner] = weakref.WeakValueDictionary()


class Engine:
    """Keeps `registry.tsv` and `results/` in `folder`. Without an `agent`, it only registers workers.

    Use it as `async with Engine(…) as engine`, from one event loop.
    """

    def __init__(
        self,
        folder: str | Path,
        agent: Agent | None = None,
        *,
        store: Store | None = None,
        host: str | None = "host",
        prefix: str = "session-",
        mailbox_cap: int | None = DEFAULT_CAP,
        hold_outcomes: bool = True,
        retry_ms: int = RETRY_MS,
        alerts_log: str | Path | None = None,
        process: Process | None = None,
        clock: Callable[[], int] = wall_clock,
        liveness: Callable[[Process], Liveness] = processes.liveness,
    ) -> None:
        self._folder = Path(folder).absolute()
        self._store = FileStore(self._folder / "registry.tsv", mode=0o600) if store is None else store
        self._liveness = liveness
        self.sessions = Sessions(prefix)
        self.mailbox = Mailbox(mailbox_cap)
        me = rows.Identity(process or processes.this_process(), host)
        self._runner = Runner(
            me, self.sessions, self.mailbox, self._folder / "results", self._store, Log(alerts_log), clock
        )
        self._machine = self._runner.machine
        self._machine.workers.holds_outcomes = hold_outcomes
        self._machine.workers.retry_ms = self._runner.ledger.retry_ms = retry_ms
        self.agent = agent
        if store is None:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    @property
    def agent(self) -> Agent | None:
        return self._runner.agent

    @agent.setter
    def agent(self, agent: Agent | None) -> None:
        """Sets the agent of the drivers that start from now on."""
        self._runner.agent = agent
        self._machine.workers.has_agent = agent is not None

    async def __aenter__(self) -> Self:
        me = self._machine.me
        table = self._store.path.resolve() if isinstance(self._store, FileStore) else id(self._store)
        rival = _open_engines.get((table, me))
        if rival and not rival.machine.workers.is_released:  # each would take the other's rows for its own
            raise Refusal(Code.BAD_VALUE, f"an engine for {me.host!r} has this table open; give each its own host")
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            hide_from_git(self._folder, "/registry.tsv*", "/results/")
        except OSError as error:
            self._runner.alert(f"{self._folder} could not be hidden from git: {error}")
        _open_engines[table, me] = self._runner
        try:
            await self.load()
            await self.recover()
        except BaseException:
            del _open_engines[table, me]
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        """Leaves nothing open: between calls an engine holds tasks, but no descriptor (ENG-69, REG-51)."""
        await self.shutdown()

    async def load(self) -> None:
        """Makes the sessions of earlier runs addressable again. `async with` does this."""
        results: list[str] = []
        if isinstance(self._store, FileStore):  # a table in memory forgets every wid, on purpose
            with suppress(OSError):
                results = await asyncio.to_thread(os.listdir, self._folder / "results")
        self._machine.adopt(await self._runner.ledger.load(), cache(self._liveness), results)

    async def recover(self, environment: Mapping[str, str] = os.environ) -> list[str]:
        """Closes a dead process's rows if the environment asks, and returns the audit lines. `async with` does this."""
        recovery = Recovery(self._machine, environment, cache(self._liveness))
        if recovery.is_asked_for:
            await self._runner.background.start(self._runner.judge(recovery))
        return recovery.audit

    async def spawn(self, task: Spawn) -> Session:
        """Returns once the row is saved, or kept to be saved. The brief turn runs in the background."""
        return await self._runner.spawn(checked(task))

    def send(self, target: str, content: str, sender: str = "") -> Session:
        checked(Send(target, content))
        return self._machine.send(target, content, sender)

    async def stop(self, wid: str, reason: str = "") -> Row:
        """Calls off a task. Its session stays addressable."""
        checked(Stop(wid, reason))
        return await self._runner.stop(wid, reason)

    def stop_driver(self, session_id: str) -> None:
        """Cancels the session's turn, and lets no other begin."""
        self._machine.stop_driver(session_id, self._runner.clock())

    def release_session(self, session_id: str) -> None:
        """Forgets a session, its unread mail and its driver. Its row stays."""
        self._machine.release_session(session_id, self._runner.clock())

    async def idle(self) -> None:
        """Returns once nothing is being written. Turns may still be running."""
        await self._runner.background.finished()

    async def shutdown(self, patience: float = 10.0) -> None:
        """Fails the rows that are still RUNNING, stops every driver and releases the mailbox.

        What cannot be written is tried again for up to `patience` seconds.
        """
        runner, machine, deadline = self._runner, self._machine, time.monotonic() + patience

        async def wait_while(is_unwritten: Callable[[], object]) -> None:
            await self.idle()
            while is_unwritten() and time.monotonic() < deadline:
                await asyncio.sleep(0.05)  # the timers make the tries
                await self.idle()

        async def fail_running() -> None:
            await runner.save(machine.fail_running(await runner.ledger.read(), runner.clock()))

        machine.stop_drivers(runner.clock())
        await wait_while(lambda: machine.workers.in_state(State.HELD))
        machine.stop_holding(runner.clock())
        await self.idle()
        runner.background.start(fail_running())
        await wait_while(lambda: runner.ledger.trouble)
        runner.ledger.stop_retrying()
        self.mailbox.release()
        if runner.ledger.trouble:
            runner.alert(f"changes were not saved before shutdown: {runner.ledger.trouble}")
        if runner.driver_tasks:
            await asyncio.wait(runner.driver_tasks, timeout=_CLEAN_UP_SECONDS)
