"""The handle: all that a supervisor decides about one worker, as a machine with no socket, process or clock.

How it works. Three kinds of event go in, most with the time in milliseconds: the controller's commands, the bytes that
a peer has written, and news of the process. Effects come out through `emit`. After each event, `deadline` says when the
handle wants `wake` to be called, and whoever waits looks at `start_result`, a turn, or the state. The states and their
moves are in spec/tables/handle.toml, whose guards and actions are at the end of `Handle`.

What it keeps true:

- A command checks, then encodes, and only then changes anything. So a refusal leaves all as it was (SUP-1).
- Nothing that a peer sends is acted on until it has shown the secret (SUP-7).
- Messages and commands are matched by id, and never by position (SUP-13, SUP-15, SUP-17).
- Every turn gets exactly one outcome (SUP-12).
- What the worker has written is read before a timer or its exit is acted on (SUP-23, SUP-36).
- `stop` is the only way to STOPPING, and is ignored from then on. So the first cause decides (SUP-25).
- The handle is final only when the process is gone (SUP-24).
- Handles share nothing, so no worker can change another (SUP-3).
"""

from collections.abc import Callable
from enum import Enum, StrEnum
from typing import Any

from msgspec import Struct

from muster.core.connection import Connection
from muster.core.frames import envelope
from muster.core.frames.codec import to_json
from muster.core.machines import machine
from muster.core.refusal import Code, Refusal
from muster.core.supervisor.effects import Close, Drain, Effect, Signal, StopListening, Write
from muster.core.supervisor.startup import Startup, has_secret
from muster.core.supervisor.turns import Outcome, Turn
from muster.core.supervisor.views import EventQueue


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
    """The chapter's four times, with their defaults (SUP-31), and the time that tools get after SIGTERM (SUP-26)."""

    start_ms: int = 10_000
    heartbeat_ms: int = 5_000
    lost_ms: int = 15_000
    stage_ms: int = 5_000
    tool_ms: int = 5_000


Timer = Enum("Timer", ["START", "SILENCE", "CANCEL", "STAGE"])


def describe_exit(returncode: int | None) -> str:
    """Says how a process ended. A negative code is a signal, and with None nobody was left to collect the code."""
    if returncode is None:
        return "was lost, as the process that kept it was killed"
    return f"was ended by signal {-returncode}" if returncode < 0 else f"exited with status {returncode}"


class Handle:
    """`turn` is the active turn. `failure` is the first cause of stopping (SUP-39), unless that was a shutdown."""

    def __init__(self, worker_id: str, secret: str, timing: Timing, emit: Callable[[Effect], None], now: int) -> None:
        self.state = State.STARTING
        self.turn: Turn | None = None
        self.failure: Refusal | None = None
        self.returncode: int | None = None
        self.has_exited = self.was_terminated = self.forced = False
        self._worker_id = worker_id
        self._secret = secret
        self._timing = timing
        self._emit = emit
        self._peers: set[Connection] = set()  # those that are open
        self._worker: Connection | None = None  # the one that was admitted
        self._last_objection = ""
        self._last_approval: envelope.Approval | None = None
        self._views: list[EventQueue] = []
        self._timers = {Timer.START: now + timing.start_ms}

    @property
    def is_final(self) -> bool:
        return self.state in (State.STOPPED, State.FAILED)

    @property
    def approval(self) -> envelope.Approval | None:
        """Gives the approval that waits. Whatever takes the handle out of WAITING_APPROVAL voids it (SUP-15)."""
        return self._last_approval if self.state == State.WAITING_APPROVAL else None

    @property
    def start_result(self) -> State | Refusal | None:
        """Gives nothing until the worker has said `ready` (SUP-4), or a failed start has been cleaned up (SUP-10)."""
        if self._worker:
            return State.READY
        if self.is_final:
            return Refusal(Code.START_FAILED, str(self.failure or "the worker was shut down before it was ready"))
        return None

    def startup_record(self, socket: str, trust: Any) -> bytes:
        """Writes the start-up record (SUP-5). The trust profile is passed on just as it was given (SUP-41)."""
        return to_json(Startup(socket, self._worker_id, self._secret, trust, self._timing.heartbeat_ms)._asdict())

    # The controller's commands. Each `new_id` is a request id that has never been used.

    def run(self, new_id: str, text: str) -> Turn:
        """Begins a turn (SUP-12). The handle is RUNNING at once, so a second turn is refused (SUP-2)."""
        self._require("run")
        self._send("run_turn", new_id, text=text)
        self._fire("run")
        self.turn = Turn(new_id)
        return self.turn

    def answer(self, new_id: str, request_id: str, approval_id: str, feedback: str | None) -> None:
        """Approves the waiting plan, or with `feedback`, rejects it (SUP-14)."""
        self._require("answer")
        self._active_turn(request_id)
        if self.approval is None or approval_id != self.approval.approval_id:  # SUP-15, SUP-40
            raise Refusal(Code.STALE, f"{approval_id!r} is not the approval that is waiting")
        if feedback is None:
            self._send("approve", new_id, target_request_id=request_id, approval_id=approval_id)
        else:
            self._send("reject", new_id, target_request_id=request_id, approval_id=approval_id, feedback=feedback)
        self._fire("answer")

    def cancel(self, new_id: str, request_id: str | None, now: int) -> Turn:
        """Asks the worker to end the turn, and returns the turn, whose `cancel_result` is to be waited for (SUP-16)."""
        self._require("cancel")
        turn = self._active_turn(request_id)
        self._fire("cancel", turn, new_id, now)
        return turn

    def stop(self, now: int, failure: Refusal | None = None) -> None:
        """Begins the clean-up, for a shutdown or a failure. Only the first cause counts (SUP-25)."""
        if self._fire("stop", now):
            self.failure = failure

    def terminate(self, now: int) -> None:
        """Shuts down from the second stage on."""
        self.stop(now)
        self._fire("terminate", now)

    def kill(self, now: int) -> None:
        """Shuts down from the last stage on."""
        self.stop(now)
        self._fire("kill")

    def watch(self, view: EventQueue) -> None:
        """Shows the view each event that arrives while it is open (SUP-28)."""
        self._views = [each for each in self._views if not each.is_closed] + [view]
        if self.is_final:
            view.close()

    def _require(self, command: str) -> None:
        if not machine("handle", State).lists(self.state, command):  # SUP-1
            raise Refusal(Code.WRONG_STATE, f"cannot {command}: the worker is {self.state}")

    def _active_turn(self, request_id: str | None) -> Turn:
        if self.turn is None or request_id != self.turn.request_id:  # SUP-15, SUP-17, SUP-40
            raise Refusal(Code.STALE, f"{request_id!r} is not the request of the active turn")
        return self.turn

    # The socket

    def accept(self) -> Connection:
        """Makes the connection for a peer that has just connected."""
        peer = Connection(self._worker_id, "supervisor")
        self._peers.add(peer)
        return peer

    def receive(self, peer: Connection, chunk: bytes, now: int) -> None:
        """Takes the next bytes from an open peer. No bytes are the end of its stream."""
        if not chunk:
            peer.end()
        messages = peer.feed(chunk)
        if peer is self._worker:
            self._hear(peer, messages, now)
        elif messages and has_secret(messages[0], self._secret):
            self._worker = peer
            self._fire("ready", now)
            self._note_sign_of_life(now)
            self._hear(peer, messages[1:], now)  # SUP-4
        elif messages or peer.failure:  # a stranger is dropped (SUP-7), and the start goes on (SUP-8)
            self._last_objection = "it did not begin with the secret" if messages else str(peer.failure)
            self._close(peer)

    def _hear(self, worker: Connection, messages: list[envelope.Message], now: int) -> None:
        """Acts on the messages before a bad frame or the end of the stream, and then fails (SUP-21, SUP-22)."""
        if messages:
            self._note_sign_of_life(now)
        failure = worker.failure
        try:
            for message in messages:
                self._act_on(message)
        except Refusal as unexpected:
            failure = unexpected
        if failure:
            self._close(worker)
            self.stop(now, failure)

    def _note_sign_of_life(self, now: int) -> None:
        if self.state != State.STOPPING:  # SUP-20
            self._timers[Timer.SILENCE] = now + self._timing.lost_ms

    def _act_on(self, message: envelope.Message) -> None:
        """Acts on one message, even while the handle is STOPPING (SUP-23). Refuses an unexpected one (SUP-21)."""
        turn = self.turn
        match message:
            case envelope.Ready():
                raise Refusal(Code.UNEXPECTED_MESSAGE, "the worker said ready twice")
            case envelope.Stopped() if self.state != State.STOPPING:
                raise Refusal(Code.UNEXPECTED_MESSAGE, "the worker stopped without being asked to")
            case _ if turn is None or message.request_id != turn.request_id:
                pass  # SUP-13
            case envelope.Event():
                for view in self._views:
                    if not view.is_closed:
                        view.show(message.payload)
            case envelope.ApprovalRequest():
                self._ask(turn, message.payload)
            case envelope.TurnCompleted():
                self._end(turn, Outcome("completed", message.payload.reply))
            case envelope.TurnFailed():
                self._end(turn, Outcome("failed", message.payload.error))
            case envelope.TurnCancelled():
                self._end(turn, Outcome("cancelled"))

    def _ask(self, turn: Turn, approval: envelope.Approval) -> None:
        if approval.approval_id in turn.approval_ids:  # SUP-15
            return
        if self.state == State.WAITING_APPROVAL:  # SUP-21
            raise Refusal(Code.UNEXPECTED_MESSAGE, "the worker asked for two approvals at once")
        if self._fire("ask"):  # the table drops it after a cancel, and while STOPPING (SUP-16)
            turn.approval_ids.add(approval.approval_id)
            self._last_approval = approval

    def _end(self, turn: Turn, outcome: Outcome) -> None:
        """Gives the turn its one outcome (SUP-12). Any outcome lets its cancels return (SUP-16)."""
        turn.outcome, self.turn = outcome, None
        turn.cancel_result = turn.cancel_result or outcome  # SUP-18: a `cancel-timeout` stands
        self._timers.pop(Timer.CANCEL, None)
        self._fire("end")

    def _send(self, name: str, request_id: str | None = None, /, **payload: str | None) -> None:
        if self._worker and self._worker in self._peers:
            self._emit(Write(self._worker, self._worker.send(name, request_id, **payload)))

    def _close(self, peer: Connection | None) -> None:
        if peer and peer in self._peers:
            self._peers.remove(peer)
            self._emit(Close(peer))

    # The process

    def cannot_start(self, why: str, now: int) -> None:
        """Takes note that there is no process, and will be none (SUP-10)."""
        self.has_exited = True
        self.stop(now, Refusal(Code.CANNOT_START, f"cannot start the worker: {why}"))

    def exited(self, returncode: int | None) -> None:
        """Takes note of the worker's exit. Its last words are all in the socket by now, and are read first (SUP-23)."""
        self.has_exited, self.returncode = True, returncode
        self._emit(Drain(self._worker, self._act_on_exit))

    def _act_on_exit(self, now: int) -> None:
        failure = Refusal(Code.EXITED, f"the worker {describe_exit(self.returncode)}")
        self._close(self._worker)  # SUP-27: not left to the end of the stream, as a tool may hold the other end open
        self.stop(now, failure)  # SUP-22
        if self.failure and self.failure.code == Code.CLOSED and not self.forced:
            self.failure = failure  # the end of the stream was only the first sign of the exit

    def reap(self, now: int) -> None:
        """Makes the handle final, since the process and all of its tools are gone (SUP-24, SUP-37)."""
        self._fire("reap", now)

    # The clock

    @property
    def deadline(self) -> int | None:
        return min(self._timers.values(), default=None)

    def wake(self) -> None:
        """Acts on the timers that have run out. What has arrived was in time, however late it is read (SUP-36)."""
        self._emit(Drain(self._worker, self._act_on_timers))

    def _act_on_timers(self, now: int) -> None:
        """Acts on the first timer, if it is due. Each leads to STOPPING or to its next stage, which ends the others."""
        if self.deadline is None or now < self.deadline:
            return
        timer, timing = min(self._timers, key=self._timers.__getitem__), self._timing
        del self._timers[timer]
        if timer == Timer.START:  # SUP-10
            why = f"the worker was not ready in {timing.start_ms} ms"
            if self._last_objection:
                why += f"; a peer was dropped, as {self._last_objection}"
            self.stop(now, Refusal(Code.START_TIMEOUT, why))
        elif timer == Timer.SILENCE:  # SUP-20
            self.stop(now, Refusal(Code.SILENT, f"the worker sent nothing for {timing.lost_ms} ms"))
        elif timer == Timer.CANCEL and self.turn:
            overdue = Refusal(Code.CANCEL_TIMEOUT, f"the turn went on for {timing.stage_ms} ms after being cancelled")
            self.turn.cancel_result = overdue  # SUP-18
            self.stop(now, overdue)  # SUP-19
        elif self.was_terminated:  # SUP-24
            self.kill(now)
        else:
            self.terminate(now)

    # The table's guards and actions. `has_exited` and `was_terminated` are guards too.

    def _fire(self, event: str, *arguments: object) -> bool:
        return machine("handle", State).fire(self, event, *arguments)

    @property
    def is_cancelling(self) -> bool:
        return self.turn is not None and self.turn.is_cancelling

    @property
    def has_failed(self) -> bool:
        return self.failure is not None

    def stop_listening(self, now: int) -> None:
        """Closes the listener, and every peer but the worker (SUP-8, SUP-27)."""
        self._emit(StopListening())
        for peer in self._peers - {self._worker}:
            self._close(peer)

    def stop_timers(self, now: int) -> None:
        """Ends every timer. So once the handle is STOPPING, a cancel has no deadline (SUP-18)."""
        self._timers.clear()

    def send_cancel(self, turn: Turn, new_id: str, now: int) -> None:
        """Sends a turn's first cancel, from which the deadline of all its cancels counts (SUP-18)."""
        self._send("cancel_turn", new_id, target_request_id=turn.request_id)
        turn.is_cancelling = True
        self._timers[Timer.CANCEL] = now + self._timing.stage_ms

    def send_shutdown(self, now: int) -> None:
        """Begins the first stage (SUP-24). A connection that has been closed asks the worker to exit just as well."""
        self._send("shutdown")
        self._timers[Timer.STAGE] = now + self._timing.stage_ms

    def skip_first_stage(self, now: int) -> None:
        self._fire("terminate", now)

    def send_sigterm(self, now: int) -> None:
        self.was_terminated = self.forced = True
        self._emit(Signal("SIGTERM"))
        self._timers[Timer.STAGE] = now + self._timing.stage_ms

    def send_sigkill(self) -> None:
        """Kills the worker, or if it has exited, the tools that are left. Only the former forces it (SUP-24)."""
        self.forced = self.forced or not self.has_exited
        self._emit(Signal("SIGKILL"))

    def lose_turn(self, now: int) -> None:
        if self.turn:  # SUP-12
            self._end(self.turn, Outcome("lost", str(self.failure or "the worker was shut down")))

    def close_views(self, now: int) -> None:
        for view in self._views:
            view.close()
