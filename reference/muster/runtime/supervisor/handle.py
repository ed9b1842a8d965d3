"""Carries out, for one worker, what `core.handle` decides.

Nothing here awaits between looking at the state and changing it, so causes that arrive together cannot interleave.
"""

import asyncio
import uuid
from collections.abc import Callable

from muster.core.frames.codec import to_json
from muster.core.frames.envelope import Approval, Message
from muster.core.refusal import Code, Refusal
from muster.core.supervisor.handle import Handle, Outcome, State, Timing, Turn, exit_failure
from muster.core.supervisor.startup import Startup
from muster.runtime.supervisor.channel import Channel
from muster.runtime.supervisor.child import Launch, start_child
from muster.runtime.supervisor.clock import Clock, Timer
from muster.runtime.supervisor.listener import Listener
from muster.runtime.supervisor.trees import Launcher, ProcessTree
from muster.runtime.supervisor.view import View


class WorkerHandle:
    def __init__(self, worker_id: str, timing: Timing, clock: Clock, on_final: Callable[[], object]) -> None:
        self.worker_id = worker_id
        self._rules = Handle()
        self._timing = timing
        self._clock = clock
        self._on_final = on_final
        self._listener: Listener | None = None
        self._tree: ProcessTree | None = None
        self._channel: Channel | None = None
        self._timers: dict[str, Timer] = {}
        self._views: set[View] = set()
        self._changed = asyncio.Event()
        self._heard_at = 0.0
        self._is_terminated = False

    # What is known

    @property
    def state(self) -> State:
        return self._rules.state

    @property
    def turn(self) -> Turn | None:
        return self._rules.turn

    @property
    def approval(self) -> Approval | None:
        return self._rules.approval

    @property
    def failure(self) -> Refusal | None:
        return self._rules.failure

    @property
    def forced(self) -> bool:
        return self._rules.forced

    @property
    def returncode(self) -> int | None:
        return self._rules.returncode

    @property
    def pid(self) -> int | None:
        return self._tree.pid if self._tree else None

    @property
    def survivors(self) -> list[int]:
        """Gives the pids of the tools that outlived the worker, since we are not allowed to signal them."""
        return self._tree.survivors if self._tree else []

    # Commands

    def run(self, text: str) -> Turn:
        self._send(self._rules.run(_new_id(), text))
        assert self.turn
        return self.turn

    def approve(self, request_id: str, approval_id: str) -> None:
        self._send(self._rules.answer(_new_id(), request_id, approval_id, None))

    def reject(self, request_id: str, approval_id: str, feedback: str = "") -> None:
        self._send(self._rules.answer(_new_id(), request_id, approval_id, feedback))

    async def cancel(self, request_id: str | None) -> Outcome:
        """Returns how the turn ended, which may be by completing first."""
        turn, frame = self._rules.cancel(_new_id(), request_id)
        overdue = Refusal(Code.CANCEL_TIMEOUT, f"the turn went on for {self._timing.stage_ms} ms after being cancelled")

        def give_up() -> None:
            if turn.outcome is None:
                turn.is_overdue = True
                self._stop(overdue)

        if frame:
            self._send(frame)
            self._set_timer("cancel", self._timing.stage_ms, give_up)
        await self._when(lambda: turn.outcome or turn.is_overdue)
        if turn.is_overdue or turn.outcome is None:
            raise overdue
        return turn.outcome

    def stop(self) -> None:
        """Begins to shut down, and does not wait."""
        self._stop(None)

    async def shutdown(self) -> State:
        self.stop()
        return await self.until()

    def terminate(self) -> None:
        """Shuts down from the second stage on, and does not wait."""
        self.stop()
        self._terminate()

    def kill(self) -> None:
        """Shuts down with no asking, and does not wait."""
        self.stop()
        self._kill()

    def watch(self, size: int = 256) -> View:
        view = View(size, self._views.discard)
        self._views.add(view)
        if self._rules.is_final:
            view.close()
        return view

    # Waiting

    async def ready(self) -> None:
        """Returns once the worker has said `ready`. If it never does, refuses after the clean-up."""
        await self._when(lambda: self._channel or self._rules.is_final)
        if self._channel is None:
            raise Refusal(Code.START_FAILED, str(self.failure or "the worker was shut down before it was ready"))

    async def outcome(self, turn: Turn) -> Outcome:
        await self._when(lambda: turn.outcome)
        assert turn.outcome
        return turn.outcome

    async def until(self, *states: State) -> State:
        """Waits for one of these states, or a final one."""
        await self._when(lambda: self.state in states or self._rules.is_final)
        return self.state

    async def _when(self, holds: Callable[[], object]) -> None:
        while not holds():
            self._changed.clear()
            await self._changed.wait()

    # From start to end

    def launch(self, launcher: Launcher, launch: Launch, folder: str | None) -> None:
        """Starts the process. Only the supervisor calls this, and only once."""
        try:
            self._listener = listener = Listener(self.worker_id, folder, self._admit)
            record = Startup(listener.path, self.worker_id, listener.token, launch.trust, self._timing.heartbeat_ms)
            self._tree = start_child(launcher, launch, to_json(record._asdict()), self._notice_exit, self._clean_up)
        except (OSError, ValueError, Refusal) as error:
            self._stop(Refusal(Code.CANNOT_START, f"cannot start the worker: {error}"))
            self._clean_up()
            return

        def give_up() -> None:
            hint = listener.last_objection and f"; a peer was dropped, as {listener.last_objection}"
            self._stop(Refusal(Code.START_TIMEOUT, f"the worker was not ready in {self._timing.start_ms} ms{hint}"))

        self._set_timer("life", self._timing.start_ms, give_up)

    def _admit(self, channel: Channel, messages: list[Message]) -> None:
        self._channel, channel.receiver = channel, self._receive
        self._rules.admit(channel.connection)
        self._heard_at = self._clock.time()
        self._check_silence()
        self._receive(channel, messages)

    def _receive(self, channel: Channel, messages: list[Message]) -> None:
        if messages:
            self._heard_at = self._clock.time()
        failure = channel.connection.failure
        try:
            for message in messages:
                if event := self._rules.receive(message):
                    for view in self._views:
                        view.show(event)
        except Refusal as refusal:
            failure = refusal
        if failure:
            channel.close()
            self._stop(failure)
        self._changed.set()

    def _check_silence(self) -> None:
        left_ms = self._timing.lost_ms - round((self._clock.time() - self._heard_at) * 1000)
        if left_ms > 0:
            self._set_timer("life", left_ms, self._check_silence)
        else:
            self._stop(Refusal(Code.SILENT, f"the worker sent nothing for {self._timing.lost_ms} ms"))

    def _stop(self, failure: Refusal | None) -> None:
        if not self._rules.stop(failure):
            return
        self._stop_listening_and_timing()
        if self._channel is None:
            self._terminate()
        else:
            # If the channel has been closed, that asks the worker to exit just as well.
            self._send(self._rules.connection.send("shutdown"))
            self._set_timer("stage", self._timing.stage_ms, self._terminate)

    def _terminate(self) -> None:
        """Begins the second stage of SUP-24, unless the worker has exited. Then its keeper ends the tools (SUP-26)."""
        if self._tree and self._is_running() and not self._is_terminated:
            self._is_terminated = self._rules.forced = True
            self._tree.terminate()
            self._set_timer("stage", self._timing.stage_ms, self._kill)

    def _kill(self) -> None:
        if self._tree:
            self._rules.forced |= self._is_running()
            self._tree.kill()

    def _is_running(self) -> bool:
        return self._tree is not None and self._tree.returncode is None and not self._rules.is_final

    def _notice_exit(self) -> None:
        """Reads the worker's last words, which are all in the socket by now, and takes no more commands (SUP-23)."""
        assert self._tree
        if self._channel:
            self._channel.drain()
            self._channel.close()
        self._stop(exit_failure(self._tree.returncode))

    def _clean_up(self) -> None:
        """Makes the handle final. It runs once, when the worker and all of its tools are gone (SUP-27, SUP-37)."""
        if self._tree:
            if self._tree.error:
                self._rules.stop(Refusal(Code.CANNOT_START, f"cannot start the worker: {self._tree.error}"))
            self._notice_exit()
        self._rules.reap(self._tree.returncode if self._tree else None)
        self._stop_listening_and_timing()
        for view in list(self._views):
            view.close()
        self._on_final()

    def _stop_listening_and_timing(self) -> None:
        if self._listener:
            self._listener.close()
        while self._timers:
            self._timers.popitem()[1].cancel()
        self._changed.set()

    def _send(self, frame: bytes) -> None:
        assert self._channel
        self._channel.send(frame)
        self._changed.set()

    def _set_timer(self, purpose: str, ms: int, action: Callable[[], None]) -> None:
        if purpose in self._timers:
            self._timers[purpose].cancel()

        def run_out() -> None:
            if self._channel:
                self._channel.drain()  # what has arrived was in time, however late we come to read it (SUP-36)
            if self._timers.get(purpose) is timer:
                action()

        self._timers[purpose] = timer = self._clock.call_later(ms / 1000, run_out)


def _new_id() -> str:
    return uuid.uuid4().hex
