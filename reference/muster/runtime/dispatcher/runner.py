"""Carries out the effects of `muster.core.dispatcher` on asyncio, and hands each result back. It decides nothing."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from muster.core.dispatcher import effects
from muster.core.dispatcher.effects import Effect, Operation, T
from muster.runtime.background import Background
from muster.runtime.dispatcher.folder import BaseFolder
from muster.runtime.dispatcher.host import SessionHost
from muster.runtime.ledger import Ledger

_CALLS_AT_ONCE = 32  # for each operation, so that a large round neither floods the host nor holds up a spawn (DSP-4)


class Runner(NamedTuple):
    base: BaseFolder
    ledger: Ledger
    background: Background
    host: SessionHost
    clock: Callable[[], int]
    on_alert: Callable[[str], None]

    async def run(self, operation: Operation[T], calls: asyncio.Semaphore | None = None) -> T:
        """Runs an operation to its end, and waits for each of its effects however long that takes (DSP-71).

        One that is part of another shares that one's limit on host `calls`.
        """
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
        self.base.watcher_log.write(self.clock(), *lines)
        self.base.alerts_log.write(self.clock(), *lines)
        for line in lines:
            self.on_alert(line)

    async def _carry_out(self, effect: Effect[Any], calls: asyncio.Semaphore) -> Any:
        match effect:
            case effects.CallHost(call, arguments, timeout_ms):
                async with calls, asyncio.timeout(timeout_ms / 1000):  # DSP-65, DSP-66
                    return await getattr(self.host, call)(*arguments)
            case effects.ReadTable():
                return await self.background.start(self.ledger.load())
            case effects.RecallTable():
                return self.ledger.unsaved.last_seen
            case effects.Commit(revisions, keep):
                return await self.ledger.commit(*revisions, keep=keep)
            case effects.Pause(ms):
                return await asyncio.sleep(ms / 1000)
            case effects.Together(parts):
                return await asyncio.gather(*(self.run(part, calls) for part in parts))
            case effects.Lengthy(work):
                return await self.background.start(asyncio.to_thread(effects.run, work, self._carry_out_at_once))
        return self._carry_out_at_once(effect)

    def _carry_out_at_once(self, effect: Effect[Any]) -> Any:
        match effect:
            case effects.Now():
                return self.clock()
            case effects.Log(lines):
                return self.base.watcher_log.write(self.clock(), *lines)
            case effects.Alert(lines):
                return self.alert(lines)
        return self.base.carry_out(effect)
