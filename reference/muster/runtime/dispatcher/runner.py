"""Carries out the effects of `muster.core.dispatcher` on asyncio, and hands each result back. It decides nothing."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from muster.core.dispatcher import effects
from muster.core.dispatcher.effects import Effect, Operation, T
from muster.runtime.background import Background
from muster.runtime.dispatcher.folder import BaseFolder
from muster.runtime.dispatcher.host import SessionHost
from muster.runtime.ledger import Ledger

_CALLS_AT_ONCE = 32  # for each operation, so that a large round neither floods the host nor holds up a spawn (DSP-4)


class Runner:
    def __init__(
        self,
        base: BaseFolder,
        ledger: Ledger,
        background: Background,
        host: SessionHost,
        clock: Callable[[], int],
        on_alert: Callable[[str], None],
    ) -> None:
        self._base, self._ledger, self._background = base, ledger, background
        self._host, self._clock, self._on_alert = host, clock, on_alert

    async def run(self, operation: Operation[T], calls: asyncio.Semaphore | None = None) -> T:
        """Runs an operation to its end. One that is part of another shares that one's limit on host `calls`."""
        calls = calls or asyncio.Semaphore(_CALLS_AT_ONCE)
        with closing(operation):  # if the task is cancelled, the operation still tidies up
            try:
                effect = next(operation)
                while True:
                    try:
                        result = await self._carry_out(effect, calls)
                    except Exception as error:
                        effect = operation.throw(error)
                    else:
                        effect = operation.send(result)
            except StopIteration as end:
                answer: T = end.value
                return answer

    def alert(self, lines: Sequence[str]) -> None:
        """Writes the lines to both logs (DSP-38), and passes each to `on_alert`."""
        self._base.watcher_log.write(self._clock(), *lines)
        self._base.alerts_log.write(self._clock(), *lines)
        for line in lines:
            self._on_alert(line)

    async def _carry_out(self, effect: Effect[Any], calls: asyncio.Semaphore) -> Any:
        match effect:
            case effects.CallHost(call, arguments, timeout_ms):
                async with calls, asyncio.timeout(timeout_ms / 1000):
                    return await getattr(self._host, call)(*arguments)
            case effects.ReadTable():
                return await self._background.start(self._ledger.load())
            case effects.Commit(revisions, keep):
                return await self._ledger.commit(*revisions, keep=keep)
            case effects.Pause(ms):
                return await asyncio.sleep(ms / 1000)
            case effects.Together(operations):
                return await asyncio.gather(*(self.run(operation, calls) for operation in operations))
            case effects.Lengthy(work):
                return await self._background.start(asyncio.to_thread(effects.run, work, self._carry_out_at_once))
        return self._carry_out_at_once(effect)

    def _carry_out_at_once(self, effect: Effect[Any]) -> Any:
        match effect:
            case effects.Now():
                return self._clock()
            case effects.Log(lines):
                return self._base.watcher_log.write(self._clock(), *lines)
            case effects.Alert(lines):
                return self.alert(lines)
        return self._base.carry_out(effect)
