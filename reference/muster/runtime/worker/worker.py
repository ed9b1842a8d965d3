"""Runs an agent's turns as the supervisor commands."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

from muster.core.frames import envelope
from muster.core.frames.codec import to_json
from muster.core.refusal import Refusal
from muster.core.registry.text import well_formed
from muster.core.supervisor.texts import MAX_TEXT_BYTES, reply_for_one_frame
from muster.runtime.worker.link import Link
from muster.runtime.worker.turn import Decision, Exchange, Turn

Agent = Callable[[Turn], Awaitable[str]]

_ERROR_LIMIT = 10_000
# How long a turn has to clean up, once the supervisor has gone.
_GRACE_SECONDS = 1


def run_worker(agent: Agent) -> None:
    """Returns when told to shut down. If the supervisor goes away, it ends the process (SUP-32)."""
    worker = _Worker(agent, Link())
    asyncio.run(worker.serve())
    if worker.is_orphan:
        _die()


class _Worker:
    def __init__(self, agent: Agent, link: Link) -> None:
        self.is_orphan = False
        self._agent = agent
        self._link = link
        self._history: list[Exchange] = []
        self._active: tuple[Turn, asyncio.Task[str]] | None = None
        self._is_over = asyncio.Event()

    async def serve(self) -> None:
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

    def _obey(self, message: envelope.Message) -> None:
        match message, self._active:
            case envelope.Shutdown(), _:
                self._is_over.set()
            case envelope.RunTurn(request_id=request_id, payload=order), None:
                turn = Turn(self._link, request_id, order.text, self._history)
                task = asyncio.create_task(self._think(turn))
                # A callback, as a task that is cancelled before its first step runs none of its own code.
                task.add_done_callback(lambda _: self._report(turn, task))
                self._active = turn, task
            case envelope.CancelTurn(payload=target), (turn, task) if target.target_request_id == turn.request_id:
                task.cancel()
            case envelope.Approve(payload=answer), (turn, _) if answer.target_request_id == turn.request_id:
                turn.decide(answer.approval_id, Decision(True))
            case envelope.Reject(payload=answer), (turn, _) if answer.target_request_id == turn.request_id:
                turn.decide(answer.approval_id, Decision(False, answer.feedback))

    async def _think(self, turn: Turn) -> str:
        return await self._agent(turn)

    def _report(self, turn: Turn, task: asyncio.Task[str]) -> None:
        self._active, reply = None, None
        try:
            self._complete(turn, task.result())
            reply = task.result()
        except asyncio.CancelledError:
            self._link.send("turn_cancelled", turn.request_id)
        except Exception as error:
            reason = f"{error.code}: {error}" if isinstance(error, Refusal) else str(error) or type(error).__name__
            self._link.send("turn_failed", turn.request_id, error=well_formed(reason[:_ERROR_LIMIT]))
        self._history.append(Exchange(turn.text, reply))

    def _complete(self, turn: Turn, reply: str) -> None:
        """Ends the turn as completed, whatever the size of its reply and whatever characters it has."""
        if isinstance(reply, str):
            reply = well_formed(reply)
            if len(to_json(reply)) > MAX_TEXT_BYTES:
                turn.write(reply)
                reply = reply_for_one_frame(reply)
        self._link.send("turn_completed", turn.request_id, reply=reply)


def _die() -> NoReturn:
    """Asks our tools to end too, in case no keeper has outlived the supervisor to see to them."""
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGTERM)
    os._exit(1)
