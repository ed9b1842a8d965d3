"""What a profile has to tell a sweep. Its own is the class `ProfileSubject` in its `sweeping.py`."""

import json
from collections.abc import Iterator
from typing import Any, ClassVar

from muster_conformance.catalogue.cases import Case
from muster_conformance.gate.syscalls import Kind
from muster_conformance.scenes.conversation import Pending
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import leaks, parse_step
from muster_conformance.sweeps.outcomes import Outcome
from muster_conformance.sweeps.points import Fault, Trouble
from muster_conformance.sweeps.sight import Sight

SECOND = "second"

# A requirement, and a sentence that says how it is broken.
Broken = tuple[str, str]

_OWN_PROCESSES = {"start", "kill", "pause", "leaks"}
_REAL_TIME = {"linger", "lock.linger", "wall-clock"}


class Subject:
    """One is made for each play.

    `on_errors` is the requirement that asks the port to survive a failed call, and `on_waits` the one that asks that a
    wait changes nothing. A case is not swept if it has one of the `unfit` steps, or sets one of the `timeouts`.
    """

    troubles: ClassVar[tuple[Trouble, ...]]
    on_errors: ClassVar[str]
    on_waits: ClassVar[str]
    unfit: ClassVar[set[str]]
    timeouts: ClassVar[tuple[str, ...]] = ()
    also_stopped: ClassVar[tuple[Kind, ...]] = ()
    waits_for_cues: ClassVar[bool] = False  # whether a request may stay open until a later step has run
    most_leaky_plays: ClassVar[int] = leaks.MOST_KEPT

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    @classmethod
    def suits(cls, case: Case, trouble: Trouble) -> bool:
        """A case that starts, pauses or kills processes by itself, or depends on real time, cannot be swept."""
        names, text = {step.do for step in case.program}, json.dumps(case.steps)
        is_own_business = any(name in _OWN_PROCESSES or name.endswith((".sweep", ".break")) for name in names)
        is_timed = bool(names & _REAL_TIME) or any(f'"{name}"' in text for name in cls.timeouts)
        needs_other_pid = "pid" in case.needs and "${main.pid}" in text  # in a sweep, a port acts as its real one
        return not (is_own_business or is_timed or needs_other_pid or names & cls.unfit or '"then": "kill"' in text)

    def sight(self) -> Sight:
        return Sight(self.scene.variables["dir"])

    def do(self, name: str, **fields: Any) -> None:
        """Runs one step of the case format."""
        parse_step({"do": name, **fields}).run(self.scene)

    def is_awaiting_reply(self) -> bool:
        return any(pending.reply is None and pending.adapter.is_running for pending in self.scene.port.sent)

    def sent(self, *ops: str) -> list[Pending]:
        return [pending for pending in self.scene.port.sent if pending.op.name in ops]

    def is_open(self) -> bool:
        """Whether the port has been set up, if its profile needs that, so that it can be asked for more."""
        openings = [pending.reply for pending in self.scene.port.sent if pending.op.name.endswith(".open")]
        return all(reply and reply.result is not None for reply in openings)

    def open_second(self) -> None:
        """Sets the second process up as the first has been."""

    def begin_round(self, on: str) -> None:
        """Asks a process to judge the rows, and does not wait for the reply."""

    def begin_stop(self) -> None:
        """Asks the first process to call off its work, and does not wait for the reply."""

    def after_error(self, fault: Fault, control: Outcome, seen: Outcome) -> Iterator[Broken]:
        """Judges the step in which an error struck."""
        return iter(())

    def after_wait(self, control: Outcome, seen: Outcome) -> Iterator[Broken]:
        """Judges the step in which a stall struck, as things were at its last reply."""
        return iter(())

    def end_waits(self) -> None:
        """Sees to it that each request that is still open can be answered."""

    def conclude(self, fault: Fault | None, control: Outcome | None) -> Iterator[Broken]:
        """The trouble is over. Gives the port its chance to put things right, and some new work, and judges both."""
        raise NotImplementedError
