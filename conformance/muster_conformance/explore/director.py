"""Plays one schedule on an execution, and notes the choices that it passes on the way.

A run has three parts. It follows the schedule's turns. Then each writer goes as far as it can, in order, and this is
where choices are noted. Once nobody can move, the run is wound up: the files are aged for those that still wait, and
if anything may have been left in the way, a survivor has to make one last change.
"""

import time

import msgspec

from muster_conformance.explore.actors import Actor, Change
from muster_conformance.explore.execution import Execution
from muster_conformance.explore.history import EARLIER, LAST, History, Stuck, is_a_stall
from muster_conformance.explore.orders import Choice, Option
from muster_conformance.explore.schedules import LOCK, TABLE, Fault, Schedule, Turn

_CHANCES = 6  # each lasts two rounds of polling
_PAUSE_SECONDS = 0.25


class Played(msgspec.Struct):
    """`schedule` is complete: it has the turns that were given, and those that followed them.

    `key` stands for the state to which the last of the given turns led. `has_change` says whether a writer had its
    change acknowledged before the run was wound up.
    """

    history: History
    schedule: Schedule
    key: int | None
    choices: list[Choice]
    has_change: bool


class Director:
    """With `patience`, a writer that cannot go on at the end is given so many seconds of real time."""

    def __init__(self, execution: Execution, may_preempt: bool = False, patience: float = 0) -> None:
        self._patience = patience
        self._run = execution
        self._trouble = execution.history.scenario.trouble
        self._is_coarse = execution.history.scenario.coarse
        self._may_preempt = may_preempt
        self._turns: Schedule = ()
        self._choices: list[Choice] = []
        self._current: Actor | None = None
        self._has_made_contested_call = False
        self._struck: Actor | None = None
        self._key: int | None = None

    def play(self, schedule: Schedule) -> Played:
        run = self._run
        run.begin()
        if run.history.scenario.start == "live-lock":
            self.run_until_saving(run.actors[0])
            run.age()
        for index, turn in enumerate(schedule):
            self._follow(turn, is_last=index == len(schedule) - 1)
        while actor := self._next_to_move():
            self._note_choice(actor)
            self._move(actor)
        whole, has_change = self._turns + self._closing_turn(), run.history.has_change
        self._wind_up()
        return Played(run.history, whole, self._key, self._choices, has_change)

    def run_until_saving(self, actor: Actor) -> None:
        """A writer that is about to change the table has its lock, whatever form that takes."""
        while actor.next and not actor.next.changes_table and self._run.can_move(actor):
            self._run.step(actor)

    # Following a schedule

    def _follow(self, turn: Turn, is_last: bool) -> None:
        run = self._run
        actor = next((actor for actor in run.actors if actor.name == turn.writer), None)
        if actor is None or actor.next is None:
            return
        if is_last and turn.until is None and run.can_move(actor):
            self._key = self._key_of(actor)
            self._move(actor)
            return
        while not actor.is_at(turn) and run.can_move(actor):
            self._move(actor)
        if turn.then and actor.is_at(turn):
            self._key = self._key_of(actor, turn.then)
            self._turns += self._turns_to(actor, turn.then)
            self._current, self._struck, self._has_made_contested_call = actor, actor, True
            run.step(actor, turn.then)

    def _move(self, actor: Actor) -> None:
        if actor is not self._current:
            self._turns += self._closing_turn()
            self._current, self._has_made_contested_call = actor, False
        self._has_made_contested_call |= self._run.is_contested(actor)
        self._run.step(actor)

    def _closing_turn(self) -> Schedule:
        return (self._current.turn_so_far(),) if self._current and not self._current.is_dead else ()

    def _next_to_move(self, is_hasty: bool = False) -> Actor | None:
        if self._current and self._run.can_move(self._current, is_hasty):
            return self._current
        return next((actor for actor in self._run.actors if self._run.can_move(actor, is_hasty)), None)

    # Noting choices

    def _note_choice(self, chosen: Actor) -> None:
        run, goes_on = self._run, chosen is self._current
        is_contested = run.is_contested(chosen)
        may_switch = not goes_on or (is_contested and self._may_stop(chosen))
        others = [Option(self._turns_to(chosen, f), False, self._key_of(chosen, f)) for f in self._faults(chosen)]
        for actor in run.actors if may_switch else ():
            if actor is chosen or actor.next is None or self._has_earlier_twin(actor):
                continue
            can_move = run.can_move(actor)
            faults: list[Fault | None] = [fault for fault in self._faults(actor) if can_move or fault == "kill"]
            for fault in [None, *faults] if can_move else faults:
                others.append(Option(self._turns_to(actor, fault), goes_on, self._key_of(actor, fault)))
        if others or is_contested:
            self._choices.append(Choice(self._turns, self._key_of(chosen), others))

    def _may_stop(self, actor: Actor) -> bool:
        # To stop a writer before its first contested call is the same as not to have begun its turn.
        if not (self._may_preempt and self._has_made_contested_call and actor.next):
            return False
        return not self._is_coarse or self._run.conflicts.is_contested_change(actor.name, actor.next.uses)

    def _faults(self, actor: Actor) -> tuple[Fault, ...]:
        if self._struck or actor.next is None:
            return ()
        if self._trouble == "error":
            return actor.next.errors()
        # A kill before a call that leaves no trace is the same as one after it.
        matters = actor.has_just_left_one if actor is self._current else actor.has_left_traces
        return ("kill",) if self._trouble == "kill" and matters else ()

    def _has_earlier_twin(self, actor: Actor) -> bool:
        """Of two writers of one port that have not begun, it cannot matter which goes first."""
        earlier = self._run.actors[: self._run.actors.index(actor)]
        return not actor.made and any(not twin.made and twin.writer.port is actor.writer.port for twin in earlier)

    def _turns_to(self, actor: Actor, fault: Fault | None) -> Schedule:
        """The turns that lead from here to a move by this writer."""
        if fault is None:
            return *self._closing_turn(), Turn(actor.name)
        struck = msgspec.structs.replace(actor.turn_so_far(), then=fault)
        return (struck,) if actor is self._current else (*self._closing_turn(), struck)

    def _key_of(self, actor: Actor, fault: Fault | None = None) -> int:
        """Stands for the state that the writer's next call would lead to."""
        run, action = self._run, actor.next
        assert action is not None
        if fault is None and run.is_contested(actor):
            after = actor.state_after(action, run.would_see(actor, action))
        else:
            after = hash((actor.state, actor.turn_so_far(), fault))
        return hash((actor.name, after, *[other.state for other in run.actors if other is not actor]))

    # Winding up

    def _wind_up(self) -> None:
        run = self._run
        self._patient_until = time.monotonic() + self._patience
        run.deadline += self._patience
        survivors = [actor for actor in run.actors if not actor.is_dead]
        # A lock that its live owner failed to remove is that writer's alone to break (LCK-9).
        last = self._struck if self._struck in survivors else next(iter(survivors), None)
        if (last and last is self._struck and not last.is_at_work) or (
            self._see_through() and last and (self._struck or self._may_be_obstructed())
        ):
            self._make_last_change(last)
        lock = run.folder.files.get(LOCK)
        run.history.left_lock = lock.id.maker if lock else None

    def _make_last_change(self, actor: Actor) -> None:
        run = self._run
        while True:
            run.age()
            run.add_change(actor, Change("lock.add", LAST, waits=True))
            if not (self._see_through() and is_a_stall(run.history.events[-1]) and not actor.is_dead and self._waits()):
                return

    def _see_through(self) -> bool:
        """Lets every writer finish. False if one cannot, however old the files are."""
        run, chances = self._run, 0
        while True:
            while actor := self._next_to_move(is_hasty=True):  # one that only seems to poll gets another chance
                self._current = actor
                run.step(actor)
            waiting = [actor for actor in run.actors if actor.is_at_work]
            if not waiting:
                return True
            chances += 1
            if chances > _CHANCES and not self._waits():
                run.history.events.append(Stuck(waiting[0].name))
                return False
            run.age()

    def _waits(self) -> bool:
        """Lets a little real time pass, unless the patience is used up."""
        if time.monotonic() >= self._patient_until:
            return False
        time.sleep(_PAUSE_SECONDS)
        return True

    def _may_be_obstructed(self) -> bool:
        left = [name for name, file in self._run.folder.files.items() if file.id.maker != EARLIER and name != TABLE]
        return bool(left) or not self._run.history.has_change
