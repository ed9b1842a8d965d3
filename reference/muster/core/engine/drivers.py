"""The driver of a session, which runs its turns one at a time (ENG-18)."""

from collections.abc import Callable

from muster.core.engine.effects import Alert, CancelTurn, Emit, Outcome, RunTurn
from muster.core.engine.mail import MailQueues, Message
from muster.core.engine.sessions import Session


class Driver:
    """Waits for mail only between turns, so mail that comes during a turn stays in the queue."""

    def __init__(self, session: Session, mail: MailQueues, emit: Emit) -> None:
        self.session = session
        self._mail = mail
        self._emit = emit
        self._is_stopped = False

    def run_turn(self, text: str, then: Callable[[Outcome, int], None]) -> None:
        def turn_ended(outcome: Outcome, now: int) -> None:
            if not self._is_stopped:  # an agent may swallow the cancellation, and answer all the same
                then(outcome, now)

        self._emit(RunTurn(self.session, text, turn_ended))

    def take_mail(self) -> None:
        if not self._is_stopped:
            self._mail.receive(self.session.id, self._begin_later_turn)

    def stop(self) -> None:
        """Cancels the turn in progress, if any. No other begins (ENG-21)."""
        self._is_stopped = True
        self._mail.abort(self.session.id, self._begin_later_turn)
        self._emit(CancelTurn(self.session.id))
        if unread := self._mail.pending(self.session.id):  # ENG-57
            self._emit(Alert(f"the driver of {self.session.id} was stopped with {unread} message(s) unread"))

    def _begin_later_turn(self, message: Message | None) -> bool:
        if message:
            self.run_turn(message.content, self._end_later_turn)
        return True

    def _end_later_turn(self, outcome: Outcome, _: int) -> None:
        """Goes on to the next message. A later turn decides nothing, even if it throws (ENG-18)."""
        if outcome.error:
            self._emit(Alert(f"a later turn of {self.session.id} failed: {outcome.error}"))
        self.take_mail()
