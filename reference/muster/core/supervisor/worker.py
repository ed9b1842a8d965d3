"""The worker's side: which commands a worker obeys, and what it says of each turn (SUP-34)."""

from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

from muster.core.frames import envelope
from muster.core.frames.codec import DEFAULT_LIMIT, to_json
from muster.core.refusal import Refusal
from muster.core.registry.text import well_formed

MAX_TEXT_BYTES = DEFAULT_LIMIT - 1024  # written as JSON; the envelope needs the rest of the frame

# Each of these fits a frame even if every character needs an escape of 6 bytes.
_TEXT_PER_EVENT = 16_384
_KEPT_AT_EACH_END = 80_000
_ERROR_LIMIT = 10_000


class Exchange(NamedTuple):
    """An earlier turn. It has no `reply` if it failed or was cancelled."""

    text: str
    reply: str | None


class Decision(NamedTuple):
    approved: bool
    feedback: str = ""

    def __bool__(self) -> bool:
        """Is false for a rejection. As a mere tuple, it would pass `if await turn.ask(plan)` for an approval."""
        return self.approved


class Worker:
    """Decides for one worker. `send` takes the arguments of `Connection.send`, and writes that message."""

    def __init__(self, send: Callable[..., None]) -> None:
        self.history: list[Exchange] = []
        self._send = send
        self._request_id: str | None = None  # of the active turn
        self._text = ""
        self._approval_id: str | None = None  # of the active turn's waiting approval
        self._plans = Counter[str]()

    def obey(self, message: envelope.Message) -> envelope.RunTurn | Decision | Literal["cancel", "stop"] | None:
        """Returns the turn to begin, the decision to hand to it, or an order. A stale command gives None (SUP-34)."""
        match message:
            case envelope.Shutdown():
                return "stop"
            case envelope.RunTurn() if self._request_id is None:
                self._request_id, self._text = message.request_id, message.payload.text
                return message
            case envelope.CancelTurn() if message.payload.target_request_id == self._request_id:
                return "cancel"
            case envelope.Approve() if self._is_waiting_for(message.payload):
                self._approval_id = None
                return Decision(True)
            case envelope.Reject() if self._is_waiting_for(message.payload):
                self._approval_id = None
                return Decision(False, message.payload.feedback)
        return None

    def _is_waiting_for(self, answer: envelope.Answer) -> bool:
        return answer.target_request_id == self._request_id and answer.approval_id == self._approval_id

    def write(self, request_id: str | None, text: str) -> None:
        """Sends text of any length, as events of the kind `text`."""
        for start in range(0, len(text), _TEXT_PER_EVENT):
            self._send("event", request_id, kind="text", data=well_formed(text[start : start + _TEXT_PER_EVENT]))

    def ask(self, request_id: str, plan: str) -> None:
        """Puts a plan forward, under an approval id that its turn has not used (SUP-14)."""
        self._plans[request_id] += 1
        approval_id = f"{request_id}-{self._plans[request_id]}"
        self._send("approval_request", request_id, approval_id=approval_id, plan=plan)
        if request_id == self._request_id:
            self._approval_id = approval_id

    def complete(self, reply: str) -> None:
        """Ends the turn as completed. A reply that no frame can hold is sent as events, and loses its middle here."""
        sent = well_formed(reply) if isinstance(reply, str) else reply  # the encoder refuses any other
        if isinstance(sent, str) and len(to_json(sent)) > MAX_TEXT_BYTES:
            self.write(self._request_id, sent)
            cut = len(sent) - 2 * _KEPT_AT_EACH_END
            note = f"[{cut:,} characters are left out here; the turn's output has them all]"
            sent = f"{sent[:_KEPT_AT_EACH_END]}\n{note}\n{sent[-_KEPT_AT_EACH_END:]}"
        self._send("turn_completed", self._request_id, reply=sent)
        self._remember(reply)

    def fail(self, error: Exception) -> None:
        """Ends the turn as failed. The worker lives on (SUP-34)."""
        reason = f"{error.code}: {error}" if isinstance(error, Refusal) else str(error) or type(error).__name__
        self._send("turn_failed", self._request_id, error=well_formed(reason[:_ERROR_LIMIT]))
        self._remember(None)

    def confirm_cancel(self) -> None:
        """Ends the turn as cancelled. It is called only once the turn's work has stopped (SUP-34)."""
        self._send("turn_cancelled", self._request_id)
        self._remember(None)

    def _remember(self, reply: str | None) -> None:
        """Adds the turn to the conversation, however it ended (SUP-11)."""
        self.history.append(Exchange(self._text, reply))
        self._request_id = self._approval_id = None
