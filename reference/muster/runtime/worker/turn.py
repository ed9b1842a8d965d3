"""What an agent is given for one turn."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from muster.core.registry.text import well_formed
from muster.runtime.worker.link import Link

# At 6 bytes for the longest escape, far below the limit of a frame.
_TEXT_PER_EVENT = 16_384


class Exchange(NamedTuple):
    """An earlier turn. It has no `reply` if it failed or was cancelled."""

    text: str
    reply: str | None


class Decision(NamedTuple):
    approved: bool
    feedback: str = ""

    def __bool__(self) -> bool:
        """Or `if await turn.ask(plan)` would take a rejection for an approval."""
        return self.approved


class Turn:
    def __init__(self, link: Link, request_id: str, text: str, history: Sequence[Exchange]) -> None:
        self.request_id = request_id
        self.text = text
        self.history = history
        self.trust = link.trust
        self._link = link
        self._approval_id = ""
        self._asked = 0
        self._decision: asyncio.Future[Decision] | None = None

    def emit(self, kind: str, data: Any = None) -> None:
        """Shows a JSON value to whoever is watching. Any thread may call it."""
        self._link.send("event", self.request_id, kind=kind, data=data)

    def write(self, text: str) -> None:
        """Shows text of any length, as events of the kind `text`."""
        for start in range(0, len(text), _TEXT_PER_EVENT):
            self.emit("text", well_formed(text[start : start + _TEXT_PER_EVENT]))

    async def ask(self, plan: str) -> Decision:
        """Waits for the supervisor's answer, after that to any earlier question."""
        while self._decision and not self._decision.done():
            await asyncio.shield(self._decision)
        self._asked += 1
        self._approval_id = f"{self.request_id}-{self._asked}"
        self._link.send("approval_request", self.request_id, approval_id=self._approval_id, plan=plan)
        self._decision = asyncio.get_running_loop().create_future()
        return await asyncio.shield(self._decision)

    def decide(self, approval_id: str, decision: Decision) -> None:
        """For the worker to call, with the supervisor's answer."""
        if self._decision and not self._decision.done() and approval_id == self._approval_id:
            self._decision.set_result(decision)
