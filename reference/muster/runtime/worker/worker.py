"""Runs an agent's turns, as `core.supervisor.worker` decides."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

from muster.core.frames.envelope import Message, RunTurn
from muster.core.supervisor.worker import Decision, Worker
from muster.runtime.worker.link import Link
from muster.runtime.worker.turn import Turn

Agent = Callable[[Turn], Awaitable[str]]

# How long a turn has to clean up, once the supervisor has gone (SUP-32).
_GRACE_SECONDS = 1


def run_worker(agent: Agent) -> None:
    """Returns when told to shut down. If the supervisor goes away, it ends the process (SUP-32)."""
    runner = _AgentRunner(agent, Link())
    asyncio.run(runner.serve())
    if runner.is_orphan:
        _die()


class _AgentRunner:
    def __init__(self, agent: Agent, link: Link) -> None:
        self.is_orphan = False
        self._agent = agent
        self._link = link
        self._worker = Worker(link.send)
        self._active: tuple[Turn, asyncio.Task[str]] | None = None
        self._is_over = asyncio.Event()

    async def serve(self) -> None:
        """Serves until a shutdown, then abandons any turn and says `stopped` (SUP-34)."""
        threading.Thread(target=self._listen, args=(asyncio.get_running_loop(),), daemon=True).start()
        await self._is_over.wait()
        if self._active:
            _, task = self._active
            task.cancel()
            await asyncio.wait([task])
        self._link.send("stopped")

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        for message in self._link.messages():
            with suppress(RuntimeError):  # the loop has been closed
                loop.call_soon_threadsafe(self._obey, message)
        self.is_orphan = True
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(self._is_over.set)
        time.sleep(_GRACE_SECONDS)
        _die()

    def _obey(self, message: Message) -> None:
        match self._worker.obey(message), self._active:
            case RunTurn(request_id=request_id, payload=order), _:
                turn = Turn(self._worker, self._link, request_id, order.text)
                task = asyncio.create_task(self._call_agent(turn))
                # A callback, as a task that is cancelled before its first step runs none of its own code.
                task.add_done_callback(self._report)
                self._active = turn, task
            case Decision() as decision, (turn, _):
                turn.decide(decision)
            case "cancel", (_, task):
                task.cancel()
            case "stop", _:
                self._is_over.set()

    async def _call_agent(self, turn: Turn) -> str:
        return await self._agent(turn)

    def _report(self, task: asyncio.Task[str]) -> None:
        self._active = None
        try:
            self._worker.complete(task.result())
        except asyncio.CancelledError:
            self._worker.confirm_cancel()
        except Exception as error:
            self._worker.fail(error)


def _die() -> NoReturn:
    """Asks our tools to end too, in case no keeper has outlived the supervisor to see to them."""
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGTERM)
    os._exit(1)
