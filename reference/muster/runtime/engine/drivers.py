"""A task for each driven session, which runs its turns one at a time."""

import asyncio
from collections.abc import Awaitable, Callable

from muster.core.engine.sessions import Session
from muster.core.registry.text import well_formed
from muster.runtime.engine.mailbox import Mailbox

Agent = Callable[[Session, str], Awaitable[str | None]]
"""Runs one turn of a session on a text. It returns its last answer, or raises."""

Conclude = Callable[[str, str | None], Awaitable[None]]
"""Takes the brief turn's answer and its error, one of which is empty."""


class Drivers:
    def __init__(self, mailbox: Mailbox, on_exit: Callable[[str], None], warn: Callable[[str], None]) -> None:
        self._mailbox = mailbox
        self._on_exit = on_exit
        self._warn = warn
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._ending: set[asyncio.Task[None]] = set()

    def __contains__(self, session_id: str) -> bool:
        return session_id in self._tasks

    def start(self, agent: Agent, session: Session, opening: str, conclude: Conclude) -> None:
        task = self._tasks[session.id] = asyncio.create_task(self._drive(agent, session, opening, conclude))
        task.add_done_callback(lambda _: self._exited(session.id, task))

    def stop(self, session_id: str) -> None:
        """Cancels the turn in progress, if any. No other begins."""
        if task := self._tasks.pop(session_id, None):
            if unread := self._mailbox.pending(session_id):
                self._warn(f"the driver of {session_id} was stopped with {unread} message(s) unread")
            self._ending.add(task)
            task.cancel()

    def stop_all(self) -> None:
        for session_id in list(self._tasks):
            self.stop(session_id)

    async def ended(self, patience: float) -> None:
        """Gives the agents of stopped drivers `patience` seconds to clean up."""
        if self._ending:
            await asyncio.wait(self._ending, timeout=patience)

    async def _drive(self, agent: Agent, session: Session, opening: str, conclude: Conclude) -> None:
        await conclude(*await _turn(agent, session, opening))
        # An agent may swallow the cancellation, so being stopped is checked as well.
        while session.id in self._tasks and (message := await self._mailbox.recv(session.id)):
            _, error = await _turn(agent, session, message.content)
            if error:
                self._warn(f"a later turn of {session.id} failed: {error}")

    def _exited(self, session_id: str, task: asyncio.Task[None]) -> None:
        self._ending.discard(task)
        self._tasks.pop(session_id, None)
        self._on_exit(session_id)


async def _turn(agent: Agent, session: Session, text: str) -> tuple[str, str | None]:
    try:
        return well_formed(await agent(session, text) or ""), None
    except (Exception, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():  # otherwise the agent's own work was cancelled
            raise asyncio.CancelledError from error
        return "", well_formed(str(error).strip() or type(error).__name__)
