"""What a supervisor knows of one worker, and what it may do next. Commands return the bytes to write.

Each command checks, then encodes, and only then changes anything, so a refusal leaves all as it was.
"""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from muster.core.connection import Connection
from muster.core.frames import envelope
from muster.core.frames.envelope import Approval, Display, Message
from muster.core.machines import machine
from muster.core.refusal import Code, Refusal


class State(StrEnum):
    STARTING = "STARTING"
    READY = "READY"
    IDLE = "IDLE"
    RUNNING = "RUNNING"
    WAITING_APPROVAL = "WAITING_APPROVAL"
    STOPPING = "STOPPING"
    STOPPED = "STOPPED"
    FAILED = "FAILED"


class Timing(Struct, frozen=True, kw_only=True):
    start_ms: int = 10_000
    heartbeat_ms: int = 5_000
    lost_ms: int = 15_000
    stage_ms: int = 5_000
    tool_ms: int = 5_000


class Outcome(Struct, frozen=True):
    """`text` is the reply, the error, or why the worker was lost."""

    kind: Literal["completed", "failed", "cancelled", "lost"]
    text: str = ""


class Turn(Struct):
    request_id: str
    outcome: Outcome | None = None
    is_cancelling: bool = False
    is_overdue: bool = False
    approval_ids: set[str] = set()


def describe_exit(returncode: int | None) -> str:
    """Says how a process ended. A negative code is a signal, and with None nobody was left to collect the code."""
    if returncode is None:
        return "was lost, as the process that kept it was killed"
    return f"was ended by signal {-returncode}" if returncode < 0 else f"exited with status {returncode}"


def exit_failure(returncode: int | None) -> Refusal:
    """Gives the failure of a worker whose exit was not asked for (SUP-22)."""
    return Refusal(Code.EXITED, f"the worker {describe_exit(returncode)}")


class Handle:
    """`turn` is the turn that has no outcome yet. `failure` is the first cause of stopping, unless that was asked."""

    connection: Connection

    def __init__(self) -> None:
        self.state = State.STARTING
        self.turn: Turn | None = None
        self.approval: Approval | None = None
        self.failure: Refusal | None = None
        self.forced = False
        self.returncode: int | None = None

    @property
    def is_final(self) -> bool:
        return self.state in (State.STOPPED, State.FAILED)

    # Commands

    def run(self, request_id: str, text: str) -> bytes:
        self._require("run")
        frame = self.connection.send("run_turn", request_id, text=text)
        self._move("run")
        self.turn = Turn(request_id)
        return frame

    def answer(self, own_id: str, request_id: str, approval_id: str, feedback: str | None) -> bytes:
        """Approves, or with `feedback`, rejects."""
        self._require("answer")
        self._active(request_id)
        if self.approval is None or approval_id != self.approval.approval_id:
            raise Refusal(Code.STALE, f"{approval_id!r} is not the approval that is waiting")
        ids = {"target_request_id": request_id, "approval_id": approval_id}
        if feedback is None:
            frame = self.connection.send("approve", own_id, **ids)
        else:
            frame = self.connection.send("reject", own_id, **ids, feedback=feedback)
        self._move("answer")
        return frame

    def cancel(self, own_id: str, request_id: str | None) -> tuple[Turn, bytes]:
        """Only a turn's first cancel has bytes to write."""
        self._require("cancel")
        turn = self._active(request_id)
        if turn.is_cancelling:
            return turn, b""
        frame = self.connection.send("cancel_turn", own_id, target_request_id=request_id)
        self._move("cancel")
        turn.is_cancelling = True
        return turn, frame

    def stop(self, failure: Refusal | None) -> bool:
        """True for the first cause, which alone decides how the handle ends."""
        if is_first := self._move("stop"):
            self.failure = failure
        return is_first

    # What the worker does

    def admit(self, connection: Connection) -> None:
        self.connection = connection
        self._move("ready")

    def receive(self, message: Message) -> Display | None:
        """Returns what there is to show. Refuses a message that no correct worker would have sent."""
        turn = self.turn
        match message:
            case envelope.Ready():
                raise Refusal(Code.UNEXPECTED_MESSAGE, "the worker said ready twice")
            case envelope.Stopped() if self.state != State.STOPPING:
                raise Refusal(Code.UNEXPECTED_MESSAGE, "the worker stopped without being asked to")
            case _ if turn is None or message.request_id != turn.request_id:
                pass
            case envelope.Event():
                return message.payload
            case envelope.ApprovalRequest():
                self._ask(turn, message.payload)
            case envelope.TurnCompleted():
                self._end(Outcome("completed", message.payload.reply))
            case envelope.TurnFailed():
                self._end(Outcome("failed", message.payload.error))
            case envelope.TurnCancelled():
                self._end(Outcome("cancelled"))
        return None

    def reap(self, returncode: int | None) -> None:
        """Makes the handle final, since the process and its tools are gone or never were."""
        exited = exit_failure(returncode)
        self.stop(exited)
        if self.failure and self.failure.code == Code.CLOSED and not self.forced:
            self.failure = exited  # of which the end of the stream was only the first sign
        self.returncode = returncode
        self._end(Outcome("lost", str(self.failure or "the worker was shut down")))
        self._move("reap_failed" if self.failure else "reap")

    def _ask(self, turn: Turn, approval: Approval) -> None:
        if turn.is_cancelling or approval.approval_id in turn.approval_ids or self.state == State.STOPPING:
            return
        if not self._move("ask"):
            raise Refusal(Code.UNEXPECTED_MESSAGE, "the worker asked for two approvals at once")
        turn.approval_ids.add(approval.approval_id)
        self.approval = approval

    def _end(self, outcome: Outcome) -> None:
        if self.turn:
            self.turn.outcome, self.turn = outcome, None
            self._move("end")

    def _active(self, request_id: str | None) -> Turn:
        if self.turn is None or request_id != self.turn.request_id:
            raise Refusal(Code.STALE, f"{request_id!r} is not the request of the active turn")
        return self.turn

    def _require(self, event: str) -> None:
        if machine("handle").after(self.state, event) is None:
            raise Refusal(Code.WRONG_STATE, f"cannot {event}: the worker is {self.state}")

    def _move(self, event: str) -> bool:
        """Every move voids the approval that was waiting."""
        if target := machine("handle").after(self.state, event):
            self.state, self.approval = State(target), None
        return target is not None
