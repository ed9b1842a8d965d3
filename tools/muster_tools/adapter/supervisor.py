"""The supervisor profile's requests."""

import asyncio
import signal
import sys

from muster.runtime.supervisor import Launch, Supervisor, Timing, Turn, View, WorkerHandle
from muster_conformance.profiles.supervisor import messages as m
from muster_tools.adapter.clock import ManualClock
from muster_tools.adapter.server import handles, suite

_TIMES = "start_ms", "heartbeat_ms", "lost_ms", "stage_ms"
_TOOL_MS = 50  # the suite's tools ignore SIGTERM, so every case with one would wait out the default (SUP-26)


class _Case:
    supervisor: Supervisor

    def __init__(self) -> None:
        self.handles: dict[str, WorkerHandle] = {}
        self.turns: dict[str, list[Turn]] = {}
        self.views: dict[str, View] = {}


def _handle(request: m.ToWorker) -> WorkerHandle:
    return suite.part(_Case).handles[request.worker]


async def _settle() -> None:
    """Each round of the event loop reads 64 KiB from every socket, and wakes whoever waits for that."""
    for _ in range(8):
        await asyncio.sleep(0)


@handles(m.Agent)
def _agent(_: m.Agent) -> m.Command:
    return m.Command(command=[sys.executable, "-m", "muster_tools.adapter.supervisor_agent"])


@handles(m.Open)
def _open(request: m.Open) -> None:
    case, clock = suite.part(_Case), suite.part(ManualClock) if request.manual else None
    times = {name: ms for name in _TIMES if (ms := getattr(request, name)) is not None}
    case.supervisor = Supervisor(Timing(**times, tool_ms=_TOOL_MS), folder=request.folder, clock=clock)
    suite.on_settle.append(_settle)
    suite.on_reset.push_async_callback(case.supervisor.close)
    suite.on_reset.callback(case.supervisor.kill)


@handles(m.Advance)
async def _advance(request: m.Advance) -> None:
    await _settle()
    suite.part(ManualClock).advance(request.ms)
    await _settle()


@handles(m.Start)
async def _start(request: m.Start) -> None:
    case = suite.part(_Case)
    case.handles[request.worker] = case.supervisor.spawn(Launch(request.command, request.trust), request.worker)
    case.turns[request.worker] = []
    await _handle(request).ready()


@handles(m.Run)
def _run(request: m.Run) -> m.Begun:
    turn = _handle(request).run(request.text)
    suite.part(_Case).turns[request.worker].append(turn)
    return m.Begun(request_id=turn.request_id)


@handles(m.Approve)
def _approve(request: m.Approve) -> None:
    _handle(request).approve(request.request_id, request.approval_id)


@handles(m.Reject)
def _reject(request: m.Reject) -> None:
    _handle(request).reject(request.request_id, request.approval_id, request.feedback)


@handles(m.Cancel)
async def _cancel(request: m.Cancel) -> None:
    await _handle(request).cancel(request.request_id)


@handles(m.Shutdown)
async def _shutdown(request: m.Shutdown) -> None:
    await _handle(request).shutdown()


@handles(m.Status)
def _status(request: m.Status) -> m.Standing:
    handle = _handle(request)
    approval, code = handle.approval, handle.returncode
    return m.Standing(
        state=handle.state,
        approval_id=approval.approval_id if approval else None,
        plan=approval.plan if approval else None,
        ended=[
            m.Ended(request_id=turn.request_id, outcome=turn.outcome.kind, text=turn.outcome.text)
            for turn in suite.part(_Case).turns[request.worker]
            if turn.outcome
        ],
        reason=handle.failure.code if handle.failure else None,
        exit_code=None if code and code < 0 else code,
        signal=signal.Signals(-code).name if code and code < 0 else None,
        forced=handle.forced,
    )


@handles(m.Watch)
def _watch(request: m.Watch) -> None:
    handle = _handle(request)
    suite.part(_Case).views[request.view] = handle.watch() if request.size is None else handle.watch(request.size)


@handles(m.Read)
def _read(request: m.Read) -> m.Seen:
    view = suite.part(_Case).views[request.view]
    return m.Seen(events=[m.Shown(kind=event.kind, data=event.data) for event in view.take()], dropped=view.dropped)


@handles(m.Unwatch)
def _unwatch(request: m.Unwatch) -> None:
    suite.part(_Case).views[request.view].close()
