"""One play of a case: its steps, with at most one fault among them, and then the conclusion.

Until the fault strikes, the case has to pass. So it has after a stall, which is only a slow machine. After any other
trouble its expectations no longer hold, and the play is judged by the invariants and by what its subject says.
"""

import os
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from muster.core.invariants import promises
from muster.core.registry.table import Table
from muster_conformance.adapters.adapter import Adapter, wait_for_any
from muster_conformance.catalogue.cases import Case
from muster_conformance.catalogue.requirements import is_advisory
from muster_conformance.errors import (
    AdapterBroke,
    AdapterExited,
    AdapterHung,
    Allowed,
    Breached,
    CaseEnded,
    Mismatch,
    NotApplicable,
    PortError,
    Skip,
    SuiteError,
)
from muster_conformance.scenes.conversation import MAIN
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.variables import TABLE
from muster_conformance.steps import Step
from muster_conformance.steps.polling import eventually
from muster_conformance.sweeps.injector import Injector
from muster_conformance.sweeps.likeness import log_folder_points
from muster_conformance.sweeps.outcomes import Outcome
from muster_conformance.sweeps.points import ERRORS, GUARD, LOCK, LOG, WAITS, Event, Fault, Point
from muster_conformance.sweeps.recorder import Recorder
from muster_conformance.sweeps.rig import Rig
from muster_conformance.sweeps.sight import Sight
from muster_conformance.sweeps.subject import SECOND, Broken, Subject

_TICK_SECONDS = 0.001
_TICKS_OF_REST = 2
_TICKS_OF_IDLING = 15
_LONGEST_TROUBLE_SECONDS = 0.4  # for a port that never rests; no case that is swept has a shorter timeout


class _OffScript(Exception):
    """The case cannot go on, since the fault has kept what it waits for from happening."""


class Play:
    """With no `fault` it is a control, and records its `events`. With `start_up`, it is on a process of its own.
    With a `last_step`, it is a rehearsal: it ends there, and is concluded as if the fault had struck, which it has not.

    `outcomes` are by step. `ending` is what ended the play early: a finding, if the fault `has_struck`.
    """

    def __init__(
        self,
        rig: Rig,
        kind: type[Subject],
        case: Case,
        fault: Fault | None = None,
        control: "Play | None" = None,
        start_up: bool = False,
        last_step: int | None = None,
    ) -> None:
        self.case, self.fault = case, fault
        self.step = 0
        self._last_step = last_step
        self.events: list[Event] = []
        self.rivals_events: list[Event] = []
        self.outcomes: dict[int, Outcome] = {}
        self.ending: CaseEnded | None = None
        self.has_struck = self.has_reached_conclusion = False
        self.new_descriptors = 0
        self._rig, self._kind = rig, kind
        self._usual = control.outcomes if control else {}
        self._usual_events = control.events if control else []
        self._start_up = start_up or bool(fault and fault.at.is_start_up)
        self._trouble = fault.trouble if fault else None
        self._scene: Scene
        self._struck_step: int | None = None
        self._acted_at: float | None = None
        self._rival: Injector | None = None
        self._is_in_steps = self._is_acting = self._is_off_script = self._has_scene = False
        self._quiet_ticks = self._last_activity = 0

        first, sight = rig.first, Sight(None, self._start_up)
        self._recorder = Recorder(first, sight)
        self._injector = Injector(first, sight, fault, self._on_strike) if fault and last_step is None else None
        if self._start_up:
            first.retire()
        else:
            rig.confirm_gate()
        first.decide = (self._injector or self._recorder).decide if self._start_up else None
        try:
            self._run()
        finally:
            first.decide = rig.second.decide = None
            self.has_struck = bool(self._injector and self._injector.has_struck)
            if self.ending or (self._start_up and fault):
                first.retire()
                rig.second.retire()

    def _run(self) -> None:
        rig = self._rig
        try:
            adapter = rig.first.running()
        except AdapterBroke as broke:
            if rig.greeting.declares("inst"):  # any other port may refuse to start
                self.ending = Breached(f"the port does not start: {broke}", broke.details, "LCK-20")
            return
        descriptors = rig.first.descriptors()
        self._scene = scene = Scene(rig.launcher, adapter, rig.greeting, rig.folders, rig.lasting, None)
        self._has_scene = True
        try:
            self._prepare()
            self._run_steps()
            self.has_reached_conclusion = True
            self._conclude()
        except Allowed:
            pass
        except CaseEnded as ended:
            self.ending = self._blamed(ended)
            self.ending.details = scene.evidence() | self.ending.details
        finally:
            scene.callbacks.mute()
            self._lift()
            scene.port.wait_for_bytes = wait_for_any
            scene.close()
        if adapter.is_running:
            rig.first.gate.forget_ended()
            self.new_descriptors = rig.first.descriptors() - descriptors

    def _prepare(self) -> None:
        scene, watcher = self._scene, self._injector or self._recorder
        scene.port.need_shared_pids()
        scene.observer.is_strict = self._rig.is_strict
        scene.variables["pid"] = scene.variables["main.pid"]  # so that a second process can tell whether it lives
        self._subject = self._kind(scene)
        if not self._start_up:
            watcher.sight = self._subject.sight()
            scene.callbacks.intercept = watcher.intercept
        self._recorder.folder = scene.folder.path(".")
        self._rig.first.decide = watcher.decide
        if self._injector:
            self._injector.callbacks = scene.callbacks
            scene.port.wait_for_bytes = self._wait
            scene.port.on_settled = self._end_stalled_callback
        if self.case.table is not None:
            scene.folder.write(TABLE, self.case.table)

    def _blamed(self, ended: CaseEnded) -> CaseEnded:
        if isinstance(ended, Breached | Skip) or not self._injector:
            return ended
        if isinstance(ended, AdapterExited):
            death = promises.death(str(ended))
            return Breached(death.message, ended.details, death.requirement)
        if breached := self._scene.observer.first_breach():
            return breached
        broken = self._kind.on_waits if self._trouble in WAITS else self._kind.on_errors
        return Breached(str(ended), ended.details, broken)

    # The steps

    def _run_steps(self) -> None:
        self._is_in_steps = True
        with suppress(_OffScript):
            for number, step in enumerate(self.case.program):
                if step.do == "conclude":  # every play ends so, once its trouble is over
                    break
                self._scene.step = self.step = number
                self._run_step(number, step)
                goes_on = self._start_up or self._trouble == "stall" or self._trouble == "outage"
                if number == self._last_step or (self._has_struck() and not (goes_on and self._subject.is_open())):
                    break
        self._is_in_steps = False

    def _run_step(self, number: int, step: Step) -> None:
        scene, port = self._scene, self._scene.port
        before, requests, calls = self._table(), len(port.sent), len(scene.callbacks.calls)
        was_alone = not self._subject.is_awaiting_reply()
        if not self._injector:
            self._recorder.begin_step(number, _name_of(self.case.steps[number]))
        self._try(step)
        scene.observer.look()
        if len(port.sent) == requests or not was_alone or self._subject.is_awaiting_reply():
            return
        replies = [(each.op.name, each.reply) for each in port.sent[requests:] if each.reply]
        if self._trouble not in WAITS:  # settling would hide a reply that has come too early
            port.settle()
        path = scene.variables["path"]
        mode = os.stat(path).st_mode if os.path.exists(path) else None
        callbacks = Counter(call.op for call in scene.callbacks.calls[calls:])
        self.outcomes[number] = seen = Outcome(before, self._table(), mode, replies, callbacks)
        if self.fault and number == self._struck_step and number in self._usual and not self._is_off_script:
            if self._trouble == "stall":
                self._judge(self._subject.after_wait(self._usual[number], seen))
            elif self._trouble in ERRORS:
                is_for_log = self._trouble == "error" and self.fault.at in log_folder_points(self._usual_events)
                fault = Fault("error", Point("mkdir", LOG)) if is_for_log else self.fault
                self._judge(self._subject.after_error(fault, self._usual[number], seen))

    def _table(self) -> Table:
        try:
            return self._scene.folder.table()
        except OSError as error:
            if self._has_struck():
                raise PortError(f"the table can no longer be read: {error.strerror}") from None
            raise NotApplicable("the case makes the table unreadable, so no play of it can be judged") from None

    def _try(self, step: Step) -> None:
        try:
            step.run(self._scene)
        except AdapterBroke:
            raise
        except (Mismatch, PortError, Allowed):
            if not self._has_struck() or self._trouble == "stall":
                raise
        except (SuiteError, TypeError, ValueError, LookupError, AttributeError, OSError) as error:
            if self._has_struck():  # an earlier step has not left what this one needs
                raise _OffScript from None
            raise PortError(f"the step {step.do} cannot go on: {error!r}") from None

    def _judge(self, found: Iterable[Broken]) -> None:
        for requirement, message in found:
            if self._rig.is_strict or not is_advisory([requirement]):
                self._scene.observer.check()
                raise Breached(message, None, requirement)

    # The trouble

    def _has_struck(self) -> bool:
        return bool(self._injector and self._injector.has_struck)

    def _on_strike(self) -> None:
        if self._has_scene and self.fault:
            scene, at = self._scene, self.fault.at
            self._struck_step = scene.step
            scene.transcript.note(f"*** now is {self.fault}")
            if self._trouble in ERRORS and not at.is_callback:
                scene.observer.is_troubled = True
                scene.observer.is_table_troubled = self._trouble == "outage" or at.is_on_table or not at.is_in_folder

    def _wait(self, adapters: list[Adapter], deadline: float) -> bool:
        """Stands in for `wait_for_any`. Whenever the case waits for a port that is at rest, the trouble moves on."""
        if (now := time.monotonic()) >= deadline:
            return False
        wait_for_any(adapters, min(deadline, now + _TICK_SECONDS))
        if self._has_struck() and not self._is_acting:
            if time.monotonic() > now + _TICK_SECONDS / 2:
                self._count_quiet_tick()
            self._move_on()
        return True

    def _end_stalled_callback(self) -> None:
        """`settle` does not wait for a callback's answer, but the steps after it count on that answer (ENG-76)."""
        if self.fault and self._trouble == "stall" and self.fault.at.is_callback and self._has_struck():
            self._lift()

    def _count_quiet_tick(self) -> None:
        first, second = self._rig.first, self._rig.second
        activity = first.answered + second.answered + len(self._scene.callbacks.calls) + len(self._scene.port.sent)
        is_polled = not self._subject.is_awaiting_reply()  # a step that asks again and again keeps the port busy
        is_quiet = (is_polled or activity == self._last_activity) and first.is_at_rest() and second.is_at_rest()
        self._quiet_ticks, self._last_activity = self._quiet_ticks + 1 if is_quiet else 0, activity

    def _move_on(self) -> None:
        assert self._injector
        if self._acted_at is None:
            self._acted_at, self._is_acting = time.monotonic(), True
            try:
                self._act()
            finally:
                self._is_acting, self._quiet_ticks = False, 0
        is_overdue = time.monotonic() > self._acted_at + _LONGEST_TROUBLE_SECONDS
        if self._injector.is_in_force or (self._rival and not self._rival.is_lifted):
            if self._quiet_ticks >= _TICKS_OF_REST or (is_overdue and self._trouble != "rival"):
                self._lift(is_gradual=True)
        elif self._quiet_ticks >= _TICKS_OF_IDLING and self._is_in_steps and self._trouble != "stall":
            self._leave_script()

    def _act(self) -> None:
        """Does what belongs to the trouble, now that the call is held."""
        scene, subject = self._scene, self._subject
        if self._trouble == "kill":
            scene.port.kill(MAIN)
            self._lift()
            self._rig.first.retire()
            if self._is_in_steps:
                raise _OffScript
        elif self._trouble == "round" and subject.is_open():
            subject.begin_round(MAIN)
        elif self._trouble == "stop" and subject.is_open():
            subject.begin_stop()
        elif self._trouble == "rival" and subject.is_open():
            self._start_second()
            self._watch_rival()
            subject.begin_round(SECOND)

    def _start_second(self) -> None:
        self._scene.port.borrow(SECOND, self._rig.second.running())
        self._subject.open_second()

    def _watch_rival(self) -> None:
        assert self.fault and self._injector
        scene, second, first = self._scene, self._rig.second, self._injector
        watcher: Injector | Recorder
        if self.fault.until:
            watcher = self._rival = Injector(second, self._subject.sight(), Fault("rival", self.fault.until))
            watcher.callbacks = scene.callbacks
        else:
            watcher = Recorder(second, self._subject.sight())
            watcher.folder, self.rivals_events = scene.folder.path("."), watcher.events
        second.decide = watcher.decide
        scene.callbacks.intercept = lambda held: first.intercept(held) or watcher.intercept(held)

    def _lift(self, is_gradual: bool = False) -> None:
        """If it `is_gradual`, a rival that is held stays so until the first process has come to rest again."""
        self._quiet_ticks = 0
        if self._injector and not self._injector.is_lifted:
            if self._has_struck():
                self._scene.transcript.note("*** the trouble is over")
            if not self._rival:
                self._rig.second.decide = None
            self._injector.lift()
            self._age_leftovers()
            if is_gradual:
                return
        if self._rival:
            self._rival.lift()

    def _age_leftovers(self) -> None:
        """A lock that could not be released is broken only when it is stale (LCK-9), which takes half a minute."""
        if self.fault and self._has_struck() and self._trouble not in (*WAITS, "rival"):
            for name in LOCK, GUARD:
                with suppress(OSError):
                    os.utime(self._scene.folder.path(name), (time.time() - 3600,) * 2, follow_symlinks=False)

    def _leave_script(self) -> None:
        """The port is idle, and the case still waits: for a callback that will not come, or for one that it holds."""
        self._quiet_ticks = 0
        self._age_leftovers()
        if not self._subject.is_awaiting_reply() or self._scene.callbacks.held or self._subject.waits_for_cues:
            self._is_off_script = True
            raise _OffScript

    # The conclusion

    def _conclude(self) -> None:
        scene, observer = self._scene, self._scene.observer
        if not self._injector:
            self._recorder.begin_step(len(self.case.steps), "")
            self.events, self._rig.first.decide = list(self._recorder.events), None
        elif not self._injector.has_struck:
            self._injector.lift()
            if not self._injector.has_struck:
                return
        if self._injector and self._injector.is_in_force and self._trouble not in ERRORS:
            injector = self._injector
            eventually(scene, lambda: injector.is_lifted or (self._trouble == "kill" and self._acted_at is not None))
        self._end_requests()
        observer.look()
        observer.is_troubled = observer.is_table_troubled = False
        if self._trouble == "kill" and not scene.port.adapters[MAIN].is_running:
            self._start_second()
        usual = self._usual.get(self._struck_step) if self._struck_step in self.outcomes else None
        self._judge(self._subject.conclude(self.fault, None if self._is_off_script else usual))
        observer.check()
        if self._trouble == "kill" and self._last_step is not None:  # the case may be in a second process's way, too
            self._start_second()

    def _end_requests(self) -> None:
        """Lifts the fault, answers every callback, and waits for every reply."""
        scene = self._scene
        self._lift(is_gradual=True)
        scene.callbacks.scripts.clear()
        while scene.callbacks.held:
            if (held := scene.callbacks.held.pop(0)).adapter.is_running:
                scene.callbacks.answer(held)
        self._subject.end_waits()
        if not scene.port.wait_until(lambda: not self._subject.is_awaiting_reply(), scene.launcher.timeout):
            op = next(each.op.name for each in scene.port.sent if each.reply is None and each.adapter.is_running)
            raise AdapterHung(op, scene.launcher.timeout, "Nothing is in its way any more.")
        self._lift()
        scene.port.wait_for_bytes = wait_for_any
        scene.port.settle()
        self._age_leftovers()


def _name_of(step: dict[str, object]) -> str:
    arguments = step.get("args")
    tool = arguments.get("name") if isinstance(arguments, dict) and step["do"] == "engine.tool" else step.get("request")
    return f"{step['do']} {tool}" if tool and step["do"] != "await" else str(step["do"])
