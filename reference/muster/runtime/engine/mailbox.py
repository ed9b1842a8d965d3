"""The queues of `muster.core.engine.mail`, at which a coroutine can wait."""

import asyncio

from muster.core.engine.mail import MailQueues, Message

__all__ = ["Mailbox", "Message"]


class Mailbox(MailQueues):
    """Use it from one event loop."""

    async def recv(self, session: str) -> Message | None:
        """Takes the next message, or None once the mailbox is released. To abort the wait, cancel it."""
        waiter: asyncio.Future[Message | None] = asyncio.get_running_loop().create_future()

        def take(message: Message | None) -> bool:
            if not waiter.cancelled():
                waiter.set_result(message)
            return not waiter.cancelled()

        self.receive(session, take)
        try:
            return await waiter
        except asyncio.CancelledError:
            self.abort(session, take, unread=None if waiter.cancelled() else waiter.result())
            raise
