"""What an agent is given for one turn."""

import asyncio
from typing import Any

from muster.core.supervisor.worker import Decision, Worker
from muster.runtime.worker.link import Link


class Turn:
    def __init__(self, worker: Worker, link: Link, request_id: str, text: str) -> None:
        self.request_id = request_id
        self.text = text
        self.history = worker.history
        self.trust = link.trust
        self._worker = worker
        self._link = link
        self._decision: asyncio.Future[Decision] | None = None

    def emit(self, kind: str, data: Any = None) -> None:
        """Shows a JSON value to whoever is watching. Any thread may call it."""
        self._link.send("event", self.request_id, kind=kind, data=data)

    def write(self, text: str) -> None:
        """Shows text of any length, as events of the kind `text`."""
        self._worker.write(self.request_id, text)

    async def ask(self, plan: str) -> Decision:
        """Waits for the supervisor's answer. A plan is put forward only when the last has its answer (SUP-21)."""
        while self._decision and not self._decision.done():
            await asyncio.shield(self._decision)
        self._worker.ask(self.request_id, plan)
        self._decision = asyncio.get_running_loop().create_future()
        return await asyncio.shield(self._decision)

    def decide(self, decision: Decision) -> None:
        """Hands the supervisor's answer to the `ask` that waits for it. Only the worker calls this."""
        assert self._decision
        self._decision.set_result(decision)
