"""The processes of a search. Each is an adapter behind a gate of its own, and serves one run after another.

Starting a process costs as much as a hundred runs. So a kill is usually feigned: the victim stays held for good, its
`flock`s are released, and the gate tells whoever probes it that it is gone. After the run it is let go, and used again.
A finding is always confirmed with real kills, and if that fails, the crew feigns no more.
"""

import select
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec

from muster_conformance.adapters.adapter import Adapter, wait_for_any
from muster_conformance.adapters.launcher import REFERENCE_ADAPTER, Launcher
from muster_conformance.errors import AdapterBroke
from muster_conformance.explore.schedules import Role
from muster_conformance.explore.waiting import Round
from muster_conformance.gate.calls import Call
from muster_conformance.gate.gate import Gate
from muster_conformance.text import visible

_MANY_THREADS = 64
_GLANCE_SECONDS = 0.001


class Port(msgspec.Struct, frozen=True):
    """One kind of writer: the `command` of its adapter, and what that declares."""

    title: str
    command: list[str]
    capabilities: tuple[str, ...] = ()
    is_command: bool = False

    @property
    def heading(self) -> str:
        """For a column of a drawing."""
        return "the command" if self.is_command else self.title

    @property
    def sleeps(self) -> bool:
        """Whether it pauses between tries for as long as it likes."""
        return "lock-settings" not in self.capabilities


REFERENCE = Port("the reference", REFERENCE_ADAPTER, ("lock-file", "lock-settings", "lock-update"))


def command_port(command: str) -> Port:
    adapter = [sys.executable, "-I", "-S", str(Path(__file__).with_name("command_adapter.py")), command]
    return Port(visible(command), adapter, is_command=True)


class Writer:
    """`on_call` decides each of its calls. Between runs, that lets them all through."""

    def __init__(self, port: Port) -> None:
        self.port = port
        self.gate = Gate(["sleep"] if port.sleeps else [])
        self.on_call: Callable[[Call], None] = self.gate.allow
        self.has_spoken = False
        self.adapter: Adapter


class Crew:
    """`dead` has the pids of writers that were killed, which a probe must not find even if they are used again.

    `polls` has the rounds by which each port is known to poll, when it is told to wait and when it is not.
    """

    def __init__(self, ports: Mapping[Role, Port], timeout: float, launcher: Launcher | None = None) -> None:
        self.ports = ports
        self.timeout = timeout
        self._launchers = {role: Launcher(port.command, timeout) for role, port in ports.items()}
        if launcher:  # a run's own, through which it traces and interrupts the port
            self._launchers["port"] = launcher
        self.is_faithful = False
        self.dead: set[int] = set()
        self.polls: defaultdict[tuple[Role, bool], set[Round]] = defaultdict(set)
        self._writers: dict[Role, list[Writer]] = {role: [] for role in ports}
        self._owners: dict[int, Writer] = {}
        self._poll = select.poll()

    def close(self) -> None:
        with ExitStack() as stack:
            for writer in [writer for writers in self._writers.values() for writer in writers]:
                stack.callback(self.kill, writer)

    def writers_for(self, roles: Sequence[Role]) -> list[Writer]:
        """A different writer for each role given. Any that are missing are started, all at once."""
        missing = [
            role for index, role in enumerate(roles) if roles[: index + 1].count(role) > len(self._writers[role])
        ]
        if missing:
            self._start(missing)
        chosen = [self._writers[role][roles[:index].count(role)] for index, role in enumerate(roles)]
        for writer in chosen:
            if len(writer.gate.threads) > _MANY_THREADS:
                writer.gate.forget_ended()
        return chosen

    def serve(self, deadline: float) -> bool:
        """Waits for any writer to call or to speak, and deals with that. False if the deadline has passed."""
        seconds = deadline - time.monotonic()
        if seconds <= 0:
            return False
        for descriptor, events in self._poll.poll(seconds * 1000):
            writer = self._owners[descriptor]
            if descriptor != writer.gate.listener:
                self._listen(writer, descriptor)
            elif not events & select.POLLIN:  # its last process has gone
                self._unwatch(descriptor)
            elif call := writer.gate.receive():
                writer.on_call(call)
        return True

    def kill(self, writer: Writer) -> None:
        for writers in self._writers.values():
            if writer in writers:
                writers.remove(writer)
        for descriptor in [descriptor for descriptor, owner in self._owners.items() if owner is writer]:
            self._unwatch(descriptor)
        writer.gate.close()
        if hasattr(writer, "adapter"):
            writer.adapter.kill()

    def _start(self, roles: Sequence[Role]) -> None:
        writers = [Writer(self.ports[role]) for role in roles]
        for role, writer in zip(roles, writers, strict=True):
            self._writers[role].append(writer)
        try:
            with ExitStack() as stack:
                for role, writer in zip(roles, writers, strict=True):
                    stack.enter_context(writer.gate.serving(writer.gate.allow))
                    writer.adapter = self._launchers[role].spawn(None, writer.gate.wrapper)
                for role, writer in zip(roles, writers, strict=True):
                    self._launchers[role].greet(writer.adapter)
        except AdapterBroke as broke:
            for started in writers:
                self.kill(started)
            raise writer.gate.why_not_started(broke) from None
        for writer in writers:
            for descriptor in writer.gate.listener, *writer.adapter.outputs:
                self._owners[descriptor] = writer
                self._poll.register(descriptor, select.POLLIN)

    def _listen(self, writer: Writer, descriptor: int) -> None:
        writer.has_spoken = True
        if descriptor in writer.adapter.outputs:
            wait_for_any([writer.adapter], time.monotonic() + _GLANCE_SECONDS)
        else:  # it has ended
            self._unwatch(descriptor)

    def _unwatch(self, descriptor: int) -> None:
        del self._owners[descriptor]
        self._poll.unregister(descriptor)
