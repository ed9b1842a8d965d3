"""The core's handle, driven with no socket, process or clock."""

import pytest

from muster.core.connection import Connection
from muster.core.supervisor.effects import Drain, Signal
from muster.core.supervisor.handle import Handle, State, Timing
from muster.core.supervisor.pauses import next_look

TIMING = Timing(start_ms=100, lost_ms=200, stage_ms=50)


class Harness:
    """`unread` is what waits in the socket, until the handle asks for it."""

    def __init__(self):
        self.now, self.unread, self.signals = 0, b"", []
        self.handle = Handle("W1", "secret", TIMING, self.carry_out, self.now)
        self.peer, self.worker = self.handle.accept(), Connection("W1", "worker")
        self.handle.receive(self.peer, self.worker.send("ready", token="secret"), self.now)

    def carry_out(self, effect):
        if isinstance(effect, Signal):
            self.signals.append((self.now, effect.name))
        elif isinstance(effect, Drain):
            chunk, self.unread = self.unread, b""
            if chunk:
                self.handle.receive(effect.peer, chunk, self.now)
            effect.then(self.now)

    def wake_at(self, now):
        self.now = now
        self.handle.wake()


@pytest.fixture
def harness():
    return Harness()


def test_silence_is_followed_by_each_stage_at_its_deadline_and_no_sooner(harness):
    handle = harness.handle
    harness.wake_at(199)
    assert handle.state == State.READY
    while handle.deadline is not None:
        harness.wake_at(handle.deadline)
    assert (handle.failure.code, harness.signals) == ("silent", [(250, "SIGTERM"), (300, "SIGKILL")])
    handle.exited(-9)
    assert handle.state == State.STOPPING
    handle.reap(harness.now)
    assert (handle.state, handle.forced) == (State.FAILED, True)


def test_what_waits_in_the_socket_came_in_time_however_late_the_handle_wakes(harness):
    handle = harness.handle
    turn = handle.run("R1", "go")
    handle.cancel("C1", "R1", 0)
    harness.unread = harness.worker.send("turn_cancelled", "R1")
    harness.wake_at(60_000)
    assert (handle.state, turn.cancel_result.kind, handle.deadline) == (State.IDLE, "cancelled", 60_200)


def test_a_result_that_the_exit_overtook_counts_and_the_exit_is_not_forced(harness):
    handle = harness.handle
    turn = handle.run("R1", "go")
    harness.unread = harness.worker.send("turn_completed", "R1", reply="last")
    handle.exited(0)
    harness.wake_at(handle.deadline)
    handle.reap(harness.now)
    assert (turn.outcome.text, handle.failure.code, handle.forced, harness.signals) == ("last", "exited", False, [])


def test_a_timer_that_ran_out_in_a_pause_waits_once_and_not_for_ever():
    assert next_look(left=0, late=5, has_caught_up=False) > 0
    assert next_look(left=0, late=5, has_caught_up=True) is None
    assert next_look(left=0, late=0, has_caught_up=False) is None
