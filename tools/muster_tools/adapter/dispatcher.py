"""The dispatcher profile's requests, and the suite as a session host."""

import asyncio
import os
from collections.abc import Sequence
from typing import Any

import msgspec

from muster.core.dispatcher.sessions import Preset, PresetOutcome, Session
from muster.core.dispatcher.settings import read_settings
from muster.core.registry.ownership import Process
from muster.runtime import processes
from muster.runtime.dispatcher import Dispatcher
from muster.runtime.dispatcher.host import Created, Logs
from muster_conformance.adapters.protocol import Nothing, operation_for
from muster_conformance.profiles.dispatcher import messages as m
from muster_tools.adapter.clock import ManualClock
from muster_tools.adapter.server import CallFailed, handles, suite

_QUIET_TURNS = 100  # far more turns of the event loop than an operation spends between its writes, up to a callback


class _SuiteHost:
    async def workspace(self, path: str) -> str:
        return (await suite.call(m.Workspace(path=path), m.WorkspaceId)).workspace_id

    async def create(self, workspace_id: str | None, cwd: str | None, preset: str | None) -> Created:
        created = await suite.call(m.Create(workspace_id=workspace_id, cwd=cwd, agent_preset=preset), m.Created)
        return Created(created.session_id, created.agent_preset)

    async def rename(self, session: str, title: str) -> None:
        await suite.call(m.Rename(session_id=session, title=title), Nothing)

    async def select_model(self, session: str, provider: str, model: str, effort: str) -> None:
        call = m.SelectModel(session_id=session, provider=provider, model=model, reasoning_effort=effort or None)
        await suite.call(call, Nothing)

    async def prompt(self, session: str, text: str) -> None:
        answer = await suite.call(m.Prompt(session_id=session, text=text, mode="queue"), m.Prompted)
        if not answer.accepted:
            raise CallFailed(answer.reason or "the prompt was not accepted")

    async def sessions(self) -> Sequence[Session]:
        answer = await suite.call(m.Sessions(), m.SessionList)
        if answer.partial:
            raise CallFailed("the list is partial")
        return answer.items

    async def archive(self, session: str) -> None:
        await suite.call(m.Archive(session_id=session), Nothing)

    async def presets(self) -> Sequence[Preset]:
        return (await suite.call(m.Presets(), m.PresetList)).presets

    async def select_preset(self, session: str, preset: str) -> tuple[PresetOutcome, str | None]:
        answer = await suite.call(m.SelectPreset(session_id=session, agent_preset=preset), m.Selection)
        return answer.outcome, answer.detail

    async def cancel(self, session: str, wait_ms: int) -> bool:
        call = m.Cancel(session_id=session, kind="user", keep_inbox=True, wait_ms=wait_ms)
        return (await suite.call(call, m.Cancelled)).idle

    async def locate(self) -> Logs:
        answer = await suite.call(m.Locate(), m.Located)
        return Logs(answer.root, answer.logs)

    async def detach(self, session: str) -> int:
        return (await suite.call(m.Detach(session_id=session), m.Detached)).detached

    async def drop_cache(self, session: str) -> None:
        await suite.call(m.DropCache(session_id=session), Nothing)


class _Case:
    dispatcher: Dispatcher

    async def settle(self) -> None:
        for _ in range(_QUIET_TURNS):
            await self.dispatcher.background.finished()


@handles(m.Open)
async def _open(request: m.Open) -> None:
    case, clock = suite.part(_Case), suite.part(ManualClock)
    clock.now_ms = request.now
    case.dispatcher = Dispatcher(
        read_settings({"workerBase": request.dir, **request.settings}),
        _SuiteHost(),
        me=None if request.pid == os.getpid() else Process(request.pid),
        clock=lambda: clock.now_ms,
        liveness=lambda process: request.liveness.get(str(process.pid)) or processes.liveness(process),
        wait_for_round=asyncio.sleep if request.real_timer else clock.sleep,
    )
    await suite.on_reset.enter_async_context(case.dispatcher)
    suite.on_settle.append(case.settle)
    await asyncio.sleep(0)  # the timer begins to wait


@handles(m.Configure)
async def _configure(request: m.Configure) -> m.InForce:
    dispatcher = suite.part(_Case).dispatcher
    dispatcher.configure(request.settings)
    await asyncio.sleep(0)
    return m.InForce(settings=msgspec.to_builtins(dispatcher.settings))


@handles(m.Advance)
def _advance(request: m.Advance) -> None:
    suite.part(ManualClock).advance(request.ms)


@handles(m.Patrol)
async def _patrol(_: m.Patrol) -> None:
    await suite.part(_Case).dispatcher.patrol()


@handles(m.SpawnWorker, m.ListWorkers, m.ReportUsage, m.DeleteWorker)
async def _tool(request: m.ToolCall) -> Any:
    name = operation_for(type(request)).name.removeprefix("dispatcher.")
    return await suite.part(_Case).dispatcher.call_tool(name, request.arguments, request.caller)


@handles(m.Listen)
async def _listen(_: m.Listen) -> m.Listening:
    from muster.runtime.dispatcher import http

    server = http.listening(http.application(suite.part(_Case).dispatcher, open_without_token=True))
    return m.Listening(port=await suite.on_reset.enter_async_context(server))
