"""One writer's part in one run: the changes that it is to make, its next call, and all that it has seen."""

import errno
import fcntl
from collections import Counter, deque
from collections.abc import Hashable
from functools import partial
from typing import Literal

import msgspec

from muster_conformance.adapters.protocol import UNSAVED, UNSUPPORTED, Reply
from muster_conformance.errors import AdapterBroke, PortError, ProtocolError
from muster_conformance.explore.actions import Action
from muster_conformance.explore.command_adapter import LEAVES_A_PROCESS
from muster_conformance.explore.history import COUNTER, Answered
from muster_conformance.explore.schedules import Name, Scenario, Turn
from muster_conformance.explore.waiting import Round, Trail
from muster_conformance.explore.writers import Writer
from muster_conformance.gate.descriptors import borrowed
from muster_conformance.text import shorten, visible

FORKS = "the command exits while a process that it started is still at work. It has to wait for what it starts"

_PATIENT_MS = 600_000


class Change(msgspec.Struct, frozen=True):
    op: Literal["lock.add", "lock.increment"]
    wid: str
    waits: bool


def changes_for(name: str, scenario: Scenario) -> list[Change]:
    if scenario.work == "counter":
        return [Change("lock.increment", COUNTER, scenario.waits)] * 2
    return [Change("lock.add", f"{name}1" if scenario.work == "rows" else "W1", scenario.waits)]


class Actor:
    """`state` is a hash of the contested calls that it has made, and of what each of them saw.

    `arrived` are the calls that wait at its gate; it has several if it runs threads or children side by side. They are
    let through in that order, and `next` is the first of them, once it has been described. `made` counts its
    calls by label.

    It has left a **trace** once a call of its own may have changed the folder or a lock, which makes a kill matter. It
    `has_looked` if it has made a call since its last sleep, and a command `has_exited` while a child of it lives on.
    """

    def __init__(self, name: Name, writer: Writer, changes: list[Change], polls: set[Round]) -> None:
        self.name = name
        self.writer = writer
        self.changes = deque(changes)
        self.current: Change | None = None
        self.arrived: deque[Action] = deque()
        self.next: Action | None = None
        self.state = 0
        self.contested_calls = 0
        self.made: Counter[str] = Counter()
        self._polls = polls
        self.trail: Trail[Action] = Trail(polls)
        self.locks: list[Action] = []
        self.has_left_traces = False
        self.has_just_left_one = False
        self.has_looked = False
        self.has_exited = False
        self.is_dead = False

    @property
    def is_at_work(self) -> bool:
        return self.current is not None and not self.is_dead

    def forget_polling(self) -> None:
        self.trail = Trail(self._polls)

    def state_after(self, action: Action, seen: Hashable) -> int:
        return hash((self.state, action.uses, action.verb, seen))

    def turn_so_far(self) -> Turn:
        """The turn that takes it to where it is now."""
        if self.next is None:
            return Turn(self.name)
        return Turn(self.name, self.next.label, self.made[self.next.label] + 1)

    def is_at(self, turn: Turn) -> bool:
        return self.next is not None and self.next.label == turn.until and self.made[self.next.label] + 1 == turn.nth

    def send_change(self, table: str) -> None:
        change = self.current = self.changes.popleft()
        self.has_looked = self.has_exited = False
        self.forget_polling()
        arguments: dict[str, object] = {"path": table, "wid": change.wid, "stale_ms": 30_000, "poll_ms": 1}
        arguments["timeout_ms"] = _PATIENT_MS if change.waits else 0
        if change.op == "lock.increment":
            arguments["pause"] = None
        self.writer.adapter.send_request(change.op, arguments)

    def take_answer(self) -> Answered | None:
        """The answer to the current change, if it has come. An adapter that exits in its place has thrown."""
        assert self.current
        answer, adapter = partial(Answered, self.name, self.current.wid), self.writer.adapter
        try:
            while (reply := adapter.receive()) and not isinstance(reply, Reply):
                self.has_exited = self.writer.port.is_command
        except ProtocolError:
            raise
        except AdapterBroke as broke:
            last_words = adapter.take_stderr().strip().rpartition("\n")[2]
            return answer("threw", _headline(f"{broke}: {last_words}".removesuffix(": ")))
        if not isinstance(reply, Reply):
            self.writer.has_spoken = False
            return None
        if reply.error == LEAVES_A_PROCESS:
            raise PortError(FORKS)
        if reply.result is not None:
            count = reply.result.get("count")
            return answer("acknowledged", count=count if isinstance(count, int) else None)
        if reply.refused is not None:
            is_uncertain = reply.refused in (UNSAVED, UNSUPPORTED)
            return answer("failed" if is_uncertain else "refused", _headline(reply.refused))
        return answer("failed" if self.writer.port.is_command else "threw", _headline(reply.error or ""))

    def release_flocks(self) -> bool:
        """Drops the locks of a writer that is only held, as its death would. False if that cannot be done."""
        for action in self.locks:
            if action.call.syscall.name != "flock":
                return False
            try:
                with borrowed(action.call.thread, action.call.integer(0)) as descriptor:
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
            except OSError as error:
                if error.errno != errno.EBADF:  # otherwise it has closed the file
                    return False
        return True


def _headline(error: str) -> str:
    """Python says last what was thrown, and other languages first."""
    lines = error.strip().splitlines() or [""]
    return visible(shorten(lines[-1] if lines[0].startswith("Traceback") else lines[0], 120))
