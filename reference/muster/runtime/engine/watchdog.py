"""Runs the rounds of `muster.core.engine.rounds`, when asked or on a timer. The host decides whether to use it."""

import asyncio
from pathlib import Path

from muster.core.engine import rounds
from muster.core.engine.verdicts import Judgement
from muster.runtime.engine.engine import Engine
from muster.runtime.logs import Log


class Watchdog:
    def __init__(
        self,
        engine: Engine,
        *,
        interval_ms: int = rounds.INTERVAL_MS,
        grace_ms: int = rounds.GRACE_MS,
        max_retries: int = rounds.MAX_RETRIES,
        watcher_log: str | Path | None = None,
    ) -> None:
        self._runner = engine._runner
        self._interval_ms = interval_ms
        self._grace_ms = grace_ms
        self._max_retries = max_retries
        self._log = Log(watcher_log)
        self._one_round = asyncio.Lock()  # ENG-31: rounds do not overlap
        self._last_round: list[Judgement] = []
        self._timer: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Runs a round after each interval, until `stop` or the engine's shutdown."""
        self._timer = self._timer or asyncio.create_task(self._repeat())

    def stop(self) -> None:
        """Stops the timer. A round in progress still finishes."""
        if self._timer:
            self._timer.cancel()
            self._timer = None

    async def tick(self) -> list[Judgement]:
        """Runs one round, and returns what was decided for each row."""
        return await self._runner.background.start(self._round())

    async def _repeat(self) -> None:
        while not self._runner.machine.workers.is_released:
            await asyncio.sleep(self._interval_ms / 1000)  # monotonic, and of any length (ENG-71, ENG-73)
            try:
                await self.tick()
            except Exception as error:  # ENG-55
                self._runner.alert(f"a round of the watchdog failed, and the next will follow as usual: {error!r}")

    async def _round(self) -> list[Judgement]:
        runner = self._runner
        async with self._one_round:
            if runner.machine.workers.is_released:
                return []
            runner.machine.workers.try_again(runner.clock())
            await runner.ledger.commit()
            round_ = rounds.Round(runner.machine, self._grace_ms, self._max_retries)
            await runner.judge(round_)
            self._log.write(runner.clock(), *round_.conclude(self._last_round))
            self._last_round = round_.judgements
            return round_.judgements
