"""The engine profile's requests."""

import asyncio
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from muster.core.legacy import RECOVERY_SWITCH
from muster.core.registry.ownership import Process
from muster.runtime import processes
from muster.runtime.engine import Engine, Message, Session, Tools, Watchdog
from muster.runtime.store import FileStore, LockSettings, MemoryStore
from muster_conformance.profiles.engine import messages as m
from muster_tools.adapter.clock import ManualClock
from muster_tools.adapter.server import handles, suite


class _Case:
    engine: Engine
    tools: Tools
    watchdog: Watchdog
    make_watchdog: Callable[..., Watchdog]

    def __init__(self) -> None:
        self.waits: dict[str, asyncio.Task[Message | None]] = {}


def _engine() -> Engine:
    return suite.part(_Case).engine


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _mail(message: Message) -> m.Mail:
    return m.Mail(content=message.content, sender=message.sender)


async def _agent(session: Session, text: str) -> str | None:
    return (await suite.call(m.Turn(session=session.id, text=text), m.TurnResult)).reply


@handles(m.Open)
async def _open(request: m.Open) -> None:
    case, clock = suite.part(_Case), suite.part(ManualClock)
    clock.now_ms = request.now
    lock = LockSettings(**_given(timeout_ms=request.lock_timeout_ms))
    case.engine = engine = Engine(
        request.dir,
        _agent if request.agent else None,
        store=FileStore(request.path, lock) if request.path else MemoryStore(),
        host=request.host,
        prefix=request.prefix,
        hold_outcomes=request.hold_outcomes,
        alerts_log=f"{request.dir}/alerts.log" if request.logs else None,
        process=processes.this_process() if request.pid == os.getpid() else Process(request.pid),
        clock=lambda: clock.now_ms,
        liveness=lambda owner: request.liveness.get(str(owner.pid)) or processes.liveness(owner),
        **_given(mailbox_cap=request.mailbox_cap, retry_ms=request.retry_ms),
    )
    case.tools = Tools(engine)
    case.make_watchdog = partial(
        Watchdog,
        engine,
        watcher_log=f"{request.dir}/watcher.log" if request.logs else None,
        **_given(grace_ms=request.grace_ms, max_retries=request.max_retries),
    )
    case.watchdog = case.make_watchdog()
    suite.on_settle.append(engine.idle)
    suite.on_reset.push_async_callback(engine.shutdown, patience=0)
    await engine.load()


@handles(m.Attach)
def _attach(_: m.Attach) -> None:
    _engine().agent = _agent


@handles(m.Clock)
def _clock(request: m.Clock) -> None:
    suite.part(ManualClock).now_ms = request.now


@handles(m.MakeSession)
def _session(request: m.MakeSession) -> m.NewSession:
    sessions = _engine().sessions
    return m.NewSession(id=sessions.add(Session(sessions.new_id(), request.title, request.workspace)).id)


@handles(m.ListTools)
def _tools(_: m.ListTools) -> m.ToolList:
    return m.ToolList(tools=[m.ToolView(name=tool["name"], schema=tool["schema"]) for tool in Tools.describe()])


@handles(m.CallTool)
async def _tool(request: m.CallTool) -> m.ToolResult:
    return m.ToolResult(output=await suite.part(_Case).tools.call(request.name, request.input))


@handles(m.Poll)
def _poll(request: m.Poll) -> m.Drained:
    return m.Drained(messages=list(map(_mail, _engine().mailbox.poll(request.session))))


@handles(m.Pending)
def _pending(request: m.Pending) -> m.Count:
    return m.Count(count=_engine().mailbox.pending(request.session))


@handles(m.Purge)
def _purge(request: m.Purge) -> None:
    _engine().mailbox.purge(request.session)


@handles(m.Receive)
async def _receive(request: m.Receive) -> m.Received:
    wait = suite.part(_Case).waits[request.name] = asyncio.create_task(_engine().mailbox.recv(request.session))
    await asyncio.gather(wait, return_exceptions=True)
    message = None if wait.cancelled() else wait.result()
    return m.Received(message=_mail(message) if message else None)


@handles(m.Abort)
def _abort(request: m.Abort) -> None:
    suite.part(_Case).waits[request.name].cancel()


@handles(m.StopDriver)
def _stop_driver(request: m.StopDriver) -> None:
    _engine().stop_driver(request.session)


@handles(m.ReleaseSession)
def _release_session(request: m.ReleaseSession) -> None:
    _engine().release_session(request.session)


@handles(m.Shutdown, m.Release)
async def _shutdown(_: object) -> None:
    await _engine().shutdown(patience=0)


@handles(m.Tick)
async def _tick(_: m.Tick) -> None:
    await suite.part(_Case).watchdog.tick()


@handles(m.Watch)
def _watch(request: m.Watch) -> None:
    watchdog = suite.part(_Case).make_watchdog(interval_ms=request.interval_ms)
    watchdog.start()
    suite.on_reset.callback(watchdog.stop)


@handles(m.Recover)
async def _recover(request: m.Recover) -> m.Recovered:
    lines = await _engine().recover(_given(**{RECOVERY_SWITCH: request.switch}))
    return m.Recovered(audited=[line.split()[1] for line in lines if line.startswith("worker_recovered ")])
