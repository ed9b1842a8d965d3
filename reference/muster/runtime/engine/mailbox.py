"""A queue of messages for each session, in memory."""

import asyncio
from collections import deque

import msgspec

from muster.core.refusal import Code, Refusal

DEFAULT_CAP = 10_000


class Message(msgspec.Struct, frozen=True):
    """`sender` is a session's id or, for a receipt, the worker's wid."""

    content: str
    sender: str = ""
    is_receipt: bool = False

    def __str__(self) -> str:
        """The form in which a host shows it to its agent."""
        return f"[from {self.sender}] {self.content}"


class Mailbox:
    """A session with no mail and no receiver takes no memory. Use it from one event loop."""

    def __init__(self, cap: int | None = DEFAULT_CAP) -> None:
        self._cap = cap
        self._queues: dict[str, deque[Message]] = {}
        self._parked: dict[str, list[asyncio.Future[Message | None]]] = {}
        self._is_released = False

    def send(self, to: str, message: Message) -> None:
        if self._is_released:
            raise Refusal(Code.RELEASED, "registry released")
        if self._hand_over(to, message):
            return
        # Nobody could send a refused receipt again, and each worker has only one.
        if self._cap is not None and self.pending(to) >= self._cap and not message.is_receipt:
            raise Refusal(Code.MAILBOX_FULL, f"{to} has {self.pending(to)} unread messages, and takes no more for now")
        self._queues.setdefault(to, deque()).append(message)

    def pending(self, session: str) -> int:
        return len(self._queues.get(session, ()))

    def poll(self, session: str) -> list[Message]:
        """Takes all that is queued."""
        return list(self._queues.pop(session, ()))

    def purge(self, session: str) -> None:
        self._queues.pop(session, None)

    async def recv(self, session: str) -> Message | None:
        """Takes the next message, or None once the mailbox is released. To abort the wait, cancel it."""
        if queue := self._queues.get(session):
            if len(queue) == 1:
                del self._queues[session]
            return queue.popleft()
        if self._is_released:
            return None
        waiter: asyncio.Future[Message | None] = asyncio.get_running_loop().create_future()
        self._parked.setdefault(session, []).append(waiter)
        try:
            return await waiter
        except asyncio.CancelledError:
            # A message that came in the same instant as the abort is not consumed.
            if not waiter.cancelled() and (message := waiter.result()) and not self._hand_over(session, message):
                self._queues.setdefault(session, deque()).appendleft(message)
            raise
        finally:
            self._parked[session].remove(waiter)
            if not self._parked[session]:
                del self._parked[session]

    def release(self) -> None:
        """Ends every wait, and takes no more mail. What is queued can still be read."""
        self._is_released = True
        for session in self._parked:
            while self._hand_over(session, None):
                pass

    def _hand_over(self, session: str, message: Message | None) -> bool:
        for waiter in self._parked.get(session, ()):
            if not waiter.done():
                waiter.set_result(message)
                return True
        return False
