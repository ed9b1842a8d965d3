"""One run of a scenario, in a new folder, a call at a time.

Every writer is sent its change at once, and stops at its first call on the folder. From then on only `step` moves one:
it lets one call through, waits until that writer has stopped again or has answered, and records what happened. Calls
that do not concern the folder go through as they come.
"""

import errno
import time
from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from typing import Self

from muster_conformance.errors import AdapterBroke, PortError, Skip
from muster_conformance.explore import actions
from muster_conformance.explore.actions import CHANGING_CONTENT, CHANGING_NAMES, OWN, Action
from muster_conformance.explore.actors import FORKS, Actor, Change, changes_for
from muster_conformance.explore.conflicts import Conflicts, Use
from muster_conformance.explore.effects import id_of, note_effects, note_syncs
from muster_conformance.explore.folder import Folder
from muster_conformance.explore.history import EARLIER, Aged, Answered, Called, History, Killed
from muster_conformance.explore.schedules import NAMES, TABLE, Fault, Scenario
from muster_conformance.explore.writers import Crew
from muster_conformance.gate.calls import Call
from muster_conformance.gate.descriptors import write_half
from muster_conformance.gate.paths import Locator

_IDLE = frozenset({"read", "stat", "chmod"})
_LEAVING_TRACES = CHANGING_NAMES | CHANGING_CONTENT | {"lock", "unlock"}
_RUN_IN_TIMEOUTS = 8
_RETURN_SECONDS = 1.0
_GLANCE_SECONDS = 0.001


class Execution:
    """Unless it `is_faithful`, kills are feigned and the pauses between tries are cut short."""

    def __init__(self, crew: Crew, scenario: Scenario, folder: Folder, conflicts: Conflicts, is_faithful: bool) -> None:
        self.crew, self.folder, self.conflicts, self.is_faithful = crew, folder, conflicts, is_faithful
        self.history = History(scenario, folder.table())
        self.actors: list[Actor] = []
        self._table = f"{folder.path}/{TABLE}"
        self._locator = Locator(folder.path, is_new=not is_faithful)
        self._shows_every_call = is_faithful or scenario.trouble == "error"
        self._under_way: tuple[Actor, Action, Called] | None = None

    def __enter__(self) -> Self:
        return self

    def begin(self) -> None:
        scenario = self.history.scenario
        writers = self.crew.writers_for(scenario.writers)
        self.deadline = time.monotonic() + _RUN_IN_TIMEOUTS * self.crew.timeout
        for name, role, writer in zip(NAMES, scenario.writers, writers, strict=False):
            actor = Actor(name, writer, changes_for(name, scenario), self.crew.polls[role, scenario.waits])
            self.actors.append(actor)
            writer.on_call = partial(self._arrive, actor)
            actor.send_change(self._table)
        for actor in self.actors:
            self._await(actor)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self._let_all_go(0 if kind else _RETURN_SECONDS)
        finally:
            self.folder.remove()

    # What a writer can do

    def is_contested(self, actor: Actor) -> bool:
        return actor.next is not None and self.conflicts.is_contested(actor.name, actor.next.uses)

    def is_blocked(self, actor: Actor) -> bool:
        """Whether its next call would wait in the kernel."""
        action = actor.next
        return bool(action and action.lock and action.lock.blocks and actions.is_locked_out(action, actor.name))

    def can_move(self, actor: Actor, is_hasty: bool = False) -> bool:
        """False if it has finished, or waits. If the caller `is_hasty`, it is enough that the writer seems to poll."""
        if actor.next is None or self.is_blocked(actor):
            return False
        tries = actor.trail.tries_to_repeat(actor.next.label, is_hasty)
        return not (tries and all(self._still_sees(actor, action, seen) for action, seen in tries))

    def would_see(self, actor: Actor, action: Action) -> Hashable:
        if action.pid is None:
            return actions.would_see(action, actor.name, self.folder)
        other = next((other for other in self.actors if other.name == action.names[0]), None)
        return other is not None and not other.is_dead and (other.is_at_work or not other.writer.port.is_command)

    def _still_sees(self, actor: Actor, action: Action, seen: Hashable) -> bool:
        """A file of the writer's own comes and goes within a round, so it counts as none."""
        now = self.would_see(actor, action)
        if action.file is None and isinstance(now, tuple) and isinstance(seen, tuple):
            return all(old == new or {old, new} == {None, OWN} for old, new in zip(seen, now, strict=True))
        return now == seen

    # Moves

    def step(self, actor: Actor, fault: Fault | None = None) -> None:
        """Lets the writer make its next call, or has the fault strike there."""
        action = actor.next
        assert action is not None
        if fault:
            actor.state = hash((actor.state, actor.turn_so_far(), fault))
        if fault == "kill":
            return self.kill(actor)
        seen = self.would_see(actor, action)
        if self.is_contested(actor):
            actor.state = actor.state_after(action, seen)
            actor.contested_calls += 1
        actor.made[action.label] += 1
        actor.next, actor.has_looked = None, True
        actor.arrived.popleft()

        files = self.folder.files
        found, source = action.file or files.get(action.names[-1]), files.get(action.names[0])
        event = Called(actor.name, action.verb, action.names, id_of(found), id_of(source), fault)
        event.is_by_name, event.was_taken = action.file is None, seen is True
        whose = found and (found.id.maker == actor.name, found.id.maker == EARLIER)
        actor.trail.add(action.label, seen, (whose, event.was_taken), action if action.may_be_a_try else None)
        self._under_way = actor, action, event
        self.history.events.append(event)
        self._answer(actor, action, fault)
        return self._await(actor)

    def kill(self, actor: Actor) -> None:
        actor.is_dead, actor.next = True, None
        self.history.events.append(Killed(actor.name))
        self.conflicts.record(actor.name, (Use("life", actor.name, True),))
        if self.is_faithful or actor.writer.port.is_command or not actor.release_flocks():
            self._end_process(actor)

    def _end_process(self, actor: Actor) -> None:
        actor.is_dead = True
        self.crew.dead |= actor.writer.gate.threads.keys()
        self.crew.kill(actor.writer)

    def age(self) -> None:
        """Dates every file an hour back, and has each writer that polls look again."""
        self.folder.age()
        self.history.events.append(Aged())
        for actor in self.actors:
            actor.forget_polling()

    def add_change(self, actor: Actor, change: Change) -> None:
        actor.changes.append(change)
        actor.send_change(self._table)
        self._await(actor)

    # One call

    def _arrive(self, actor: Actor, call: Call) -> None:
        gate = actor.writer.gate
        if self._under_way and self._under_way[1].call.thread == call.thread:
            self._settle()
        if call.syscall.kind == "sleep":
            return self._shorten_pause(actor, call)
        if call.syscall.name == "flock" and not self.history.scenario.flock:
            return gate.fail(call, errno.ENOLCK)
        try:
            action = actions.locate(call, actor.name, self.folder, self._locator)
        except OSError:  # a bad descriptor, or a caller that has been killed
            action = None
        if action is None and len(self.actors) == 1 and (path := actions.name_changed_by(call)):
            self.history.elsewhere.append((call.syscall.kind, path))
        if action is None or (action.pid is not None and not self._describe_probe(actor, action)):
            return gate.allow(call)
        if self._is_idle_look(actor, action):
            actor.made[action.label] += 1
            return gate.allow(call)
        return actor.arrived.append(action)

    def _is_idle_look(self, actor: Actor, action: Action) -> bool:
        """Half of all calls only look at an open file that nobody else changes. They need not be steps of their own."""
        if self._shows_every_call or action.file is None or action.verb not in _IDLE or actor.arrived:
            return False
        actions.describe(action, actor.name, self.folder)
        self.conflicts.record(actor.name, action.uses)
        return not self.conflicts.is_contested(actor.name, action.uses)

    def _shorten_pause(self, actor: Actor, call: Call) -> None:
        """Only the first sleep after a look at the folder is cut, and never that of a runtime's own thread."""
        gate = actor.writer.gate
        if actor.has_looked and not self.is_faithful and gate.threads.get(call.thread) is not None:
            actor.has_looked = False
            gate.answer(call, 0)
        else:
            gate.allow(call)

    def _describe_probe(self, actor: Actor, action: Action) -> bool:
        """False if the process is no other writer, living or dead."""
        probed = next((other.name for other in self.actors if action.pid in other.writer.gate.threads), None)
        if probed == actor.name or not (probed or action.pid in self.crew.dead):
            return False
        name = probed or EARLIER
        action.names, action.label, action.uses = (name,), "probe", (Use("life", name, False),)
        return True

    def _answer(self, actor: Actor, action: Action, fault: Fault | None) -> None:
        gate, call = actor.writer.gate, action.call
        if fault == "half":
            try:
                return gate.answer(call, write_half(call))
            except OSError:  # where the suite may not borrow a descriptor, the write fails whole
                return gate.fail(call, errno.ENOSPC)
        if fault:
            return gate.fail(call, getattr(errno, fault))
        if action.pid is not None and self._is_gone(action):
            return gate.fail(call, errno.ESRCH if call.syscall.kind == "probe" else errno.ENOENT)
        return gate.allow(call)

    def _is_gone(self, probe: Action) -> bool:
        return probe.names == (EARLIER,) or any(actor.is_dead and probe.names == (actor.name,) for actor in self.actors)

    def _settle(self) -> None:
        """Records the effects of the call that has just returned."""
        assert self._under_way
        (actor, action, event), self._under_way = self._under_way, None
        actor.has_just_left_one = action.verb in _LEAVING_TRACES
        actor.has_left_traces |= actor.has_just_left_one
        if event.fault in (None, "half"):
            note_effects(actor, action, event, self.folder)
            if self.history.scenario.trouble in ("power-cut", "error"):
                note_syncs(actor, action, event, self.folder)

    # Waiting for a writer

    def _await(self, actor: Actor) -> None:
        """Serves every writer until this one has stopped at its next call, or has made all of its changes."""
        seconds = 2 * self.crew.timeout
        deadline = time.monotonic() + seconds
        while actor.current and not actor.is_dead:
            if actor.writer.has_spoken and (answer := actor.take_answer()):
                self._finish_call()
                self._record_answer(actor, answer)
            elif actor.arrived:
                break
            elif not self.crew.serve(deadline):
                raise self._why_silent(actor, seconds)
        self._finish_call()
        if time.monotonic() > self.deadline:
            limit = f"{_RUN_IN_TIMEOUTS * self.crew.timeout:g} s"
            raise PortError(f"the writer still makes calls after {limit}. It may hang; if it is slow, raise --timeout")
        if actor.arrived and not actor.is_dead:
            if actor.has_exited:
                raise PortError(FORKS)
            actor.next = action = actor.arrived[0]
            if action.pid is None:
                actions.describe(action, actor.name, self.folder)
            self.conflicts.record(actor.name, action.uses)

    def _finish_call(self) -> None:
        """The call under way may not have returned yet, if what ended the wait came from another thread."""
        if self._under_way:
            actor, action, _ = self._under_way
            deadline = time.monotonic() + _RETURN_SECONDS
            while self._under_way and actor.writer.gate.is_in_call(action.call) and time.monotonic() < deadline:
                self.crew.serve(time.monotonic() + _GLANCE_SECONDS)
        if self._under_way:
            self._settle()

    def _record_answer(self, actor: Actor, answer: Answered) -> None:
        self.history.events.append(answer)
        actor.current = None
        if not actor.writer.adapter.is_running:
            self._end_process(actor)
        if actor.writer.port.is_command:
            self.conflicts.record(actor.name, (Use("life", actor.name, True),))
        if actor.changes and not actor.is_dead:
            actor.send_change(self._table)

    def _why_silent(self, actor: Actor, seconds: float) -> Exception:
        silence = f"neither made a call on the table's folder nor finished within {seconds:g} s"
        if any(other.is_at_work and other is not actor for other in self.actors):
            remedy = "the port has to wait for other writers by its calls on the table's folder"
            return Skip(f"{remedy}. While another was held, it {silence}; if it was only asleep, raise --timeout")
        return PortError(f"the writer {silence}. It may hang; if it is only slow, raise --timeout")

    def _let_all_go(self, seconds: float) -> None:
        """Leaves each writer fit for another run, or else dead."""
        unfinished = [actor for actor in self.actors if actor.current and actor.writer.adapter.is_running]
        if unfinished:
            self.folder.clear()
        for actor in self.actors:
            actor.writer.on_call = actor.writer.gate.allow
            for action in actor.arrived if seconds and actor.writer.adapter.is_running else ():
                actor.writer.gate.allow(action.call)
        deadline = time.monotonic() + seconds
        for actor in unfinished:
            if not self._answers_before(actor, deadline):
                self.crew.kill(actor.writer)

    def _answers_before(self, actor: Actor, deadline: float) -> bool:
        with suppress(AdapterBroke):
            while not actor.writer.port.is_command:
                if actor.writer.adapter.receive():
                    return True
                if not self.crew.serve(deadline):
                    break
        return False
