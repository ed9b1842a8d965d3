"""A queue of messages for each session, and the receivers that wait at it."""

from collections import deque
from collections.abc import Callable

import msgspec

from muster.core.refusal import Code, Refusal

DEFAULT_CAP = 10_000


class Message(msgspec.Struct, frozen=True):
    """`sender` is a session's id or, for a receipt, the worker's wid."""

    content: str
    sender: str = ""
    is_receipt: bool = False

    def __str__(self) -> str:
        """Gives the form in which a host shows the message to its agent."""
        return f"[from {self.sender}] {self.content}"


Receiver = Callable[[Message | None], bool]
"""Is offered one message, or None at release, and tells whether it took that."""


class MailQueues:
    """A session has either mail or receivers, never both. One with neither takes no memory."""

    def __init__(self, cap: int | None = DEFAULT_CAP) -> None:
        self._cap = cap
        self._queues: dict[str, deque[Message]] = {}
        self._receivers: dict[str, list[Receiver]] = {}
        self._is_released = False

    def send(self, to: str, message: Message) -> None:
        if self._is_released:
            raise Refusal(Code.RELEASED, "registry released")
        if self._hand_over(to, message):
            return
        # ENG-7: a full queue refuses, except a receipt, which nobody could send again.
        if self._cap is not None and self.pending(to) >= self._cap and not message.is_receipt:
            raise Refusal(Code.MAILBOX_FULL, f"{to} has {self.pending(to)} unread messages, and takes no more for now")
        self._queues.setdefault(to, deque()).append(message)

    def pending(self, session: str) -> int:
        return len(self._queues.get(session, ()))

    def poll(self, session: str) -> list[Message]:
        """Takes all that is queued, oldest first (ENG-3)."""
        return list(self._queues.pop(session, ()))

    def purge(self, session: str) -> None:
        """Drops the session's queued mail. Its receivers go on waiting (ENG-6)."""
        self._queues.pop(session, None)

    def receive(self, session: str, receiver: Receiver) -> None:
        """Gives the receiver the oldest message (ENG-3), or else makes it wait for the next (ENG-4)."""
        if queue := self._queues.get(session):
            if len(queue) == 1:
                del self._queues[session]
            receiver(queue.popleft())
        elif self._is_released:
            receiver(None)
        else:
            self._receivers.setdefault(session, []).append(receiver)

    def abort(self, session: str, receiver: Receiver, unread: Message | None = None) -> None:
        """Ends a wait, which may have ended already. A message that came in the same instant is put back (ENG-5)."""
        if receiver in (waiting := self._receivers.get(session, [])):
            waiting.remove(receiver)
            if not waiting:
                del self._receivers[session]
        if unread and not self._hand_over(session, unread):
            self._queues.setdefault(session, deque()).appendleft(unread)

    def release(self) -> None:
        """Ends every wait (ENG-5), and takes no more mail. What is queued can still be read."""
        self._is_released = True
        for session in list(self._receivers):
            while self._hand_over(session, None):
                pass

    def _hand_over(self, session: str, message: Message | None) -> bool:
        """Offers the message to the receiver that has waited longest, and then to the next (ENG-4)."""
        while waiting := self._receivers.get(session):
            receiver = waiting[0]
            self.abort(session, receiver)
            if receiver(message):
                return True
        return False
