"""Brings about one fault in one process, and lifts it again.

System calls arrive on the gate's thread, and callbacks on the play's. The gate's thread only answers a call or holds
it. All that follows from a held call is done by the play's thread, whenever that would otherwise wait for the port.
"""

import errno
import threading
from collections.abc import Callable

from muster_conformance.gate.calls import Call
from muster_conformance.scenes.callbacks import Callbacks, Held
from muster_conformance.sweeps.points import ERRORS, WAITS, Fault, Point
from muster_conformance.sweeps.rig import Gated
from muster_conformance.sweeps.sight import Sight, error_for, would_try_again

_HOST_IS_DOWN = "the suite has broken this call"
# A port that counts its tries for the lock has far more than these.
_MOST_REFUSALS = 8


class Injector:
    """`on_strike` is told as the fault strikes, on either thread."""

    callbacks: Callbacks

    def __init__(
        self, process: Gated, sight: Sight, fault: Fault, on_strike: Callable[[], None] = lambda: None
    ) -> None:
        self.sight = sight
        self.has_struck = False
        self.is_lifted = False
        self._process = process
        self._fault = fault
        self._on_strike = on_strike
        self._to_pass = fault.at.nth - 1
        self._guard = threading.Lock()
        self._held_call: Call | None = None
        self._held_callback: Held | None = None
        self._refusals = 0

    @property
    def is_in_force(self) -> bool:
        return self.has_struck and not self.is_lifted

    def lift(self) -> None:
        with self._guard:
            self.is_lifted, self._process.decide = True, None
            call, callback = self._held_call, self._held_callback
            self._held_call = self._held_callback = None
        if call:
            self._process.gate.allow(call)
        if callback and callback.adapter.is_running:
            self.callbacks.dispatch(callback)

    def decide(self, call: Call) -> None:
        gate, seen = self._process.gate, self.sight.point_of(call)
        with self._guard:
            if not (seen and self._strikes(Point(*seen))):
                gate.allow(call)
            elif self._fault.trouble in ERRORS:
                gate.fail(call, error_for(seen[0]))
            elif self._held_call:  # another thread
                gate.allow(call)
            elif busy := self._busy_answer(call):
                self._refusals += 1
                gate.fail(call, busy)
            else:
                self._held_call = call

    def _busy_answer(self, call: Call) -> int | None:
        """A lock or a socket is first said to be busy, since a thread that is held could not reply too early."""
        if self._fault.trouble not in WAITS or self._refusals >= _MOST_REFUSALS:
            return None
        if self._fault.at.call == "take":
            return errno.EEXIST
        return errno.EAGAIN if self._fault.at.call == "send" and would_try_again(call) else None

    def intercept(self, held: Held) -> bool:
        with self._guard:
            if held.adapter is not self._process.adapter or not self._strikes(Point(held.call.op)):
                return False
        if self._fault.trouble in ERRORS:
            self.callbacks.answer(held, error=_HOST_IS_DOWN)
        else:
            self._held_callback = held
        return True

    def _strikes(self, point: Point) -> bool:
        trouble, at = self._fault.trouble, self._fault.at
        is_alike = (point.call, point.file) == (at.call, at.file)
        if self.is_lifted:
            return False
        if not self.has_struck:
            self._to_pass -= is_alike
            if self._to_pass < 0:
                self._on_strike()
                self.has_struck = True
            return self.has_struck
        if trouble == "outage" and not is_alike:
            # A lock that could not be read or removed would only make every writer wait for its timeout.
            is_spared = point.is_on_lock and point.call != "take"
            return point.is_callback if at.is_callback else point.is_in_folder and not is_spared
        return is_alike and (trouble in ("lasting-error", "outage") or (trouble in WAITS and self._refusals > 0))
