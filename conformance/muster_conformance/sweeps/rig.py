"""The processes of a sweep. Starting one costs as much as ten plays, so each serves until it is killed."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from muster_conformance.adapters.adapter import Adapter
from muster_conformance.adapters.launcher import Launcher
from muster_conformance.adapters.protocol import Greeting
from muster_conformance.errors import AdapterBroke
from muster_conformance.gate.calls import Call
from muster_conformance.gate.gate import Gate
from muster_conformance.gate.syscalls import Kind
from muster_conformance.scenes.folders import Folders
from muster_conformance.scenes.lasting import Lasting


class Gated:
    """An adapter behind a gate. `decide` answers its calls, on the gate's thread. While it is None, all go through."""

    gate: Gate

    def __init__(self, launcher: Launcher, also: tuple[Kind, ...]) -> None:
        self.decide: Callable[[Call], None] | None = None
        self.adapter: Adapter | None = None
        self.answered = 0
        self._is_deciding = False
        self._launcher = launcher
        self._also = also
        self._stack = ExitStack()

    def running(self) -> Adapter:
        """Gives the adapter, which is started if need be."""
        if self.adapter and self.adapter.is_running:
            return self.adapter
        self.retire()
        self.gate = gate = Gate(self._also)
        self._stack.callback(gate.close)
        self._stack.enter_context(gate.serving(self._on_call))
        self.adapter = self._launcher.greet(self._launcher.spawn(None, gate.wrapper))
        return self.adapter

    def _on_call(self, call: Call) -> None:
        self._is_deciding = True
        (self.decide or self.gate.allow)(call)
        self.answered += 1
        self._is_deciding = False

    def is_at_rest(self) -> bool:
        return not self.adapter or (not self._is_deciding and self.gate.is_at_rest())

    def descriptors(self) -> int:
        try:
            return len(os.listdir(f"/proc/{self.adapter.greeting.pid}/fd")) if self.adapter else 0
        except OSError:
            return 0

    def retire(self) -> None:
        """Ends the adapter, so that the next play has a process to which nothing has happened."""
        if self.adapter:
            self.adapter.kill()
            self.adapter = None
        self._stack.close()


class Rig:
    """The `first` process plays the case. The `second` takes over after a kill, or is a rival."""

    def __init__(self, launcher: Launcher, greeting: Greeting, also: tuple[Kind, ...], is_strict: bool) -> None:
        self.launcher = launcher
        self.greeting = greeting
        self.is_strict = is_strict
        self.folders = Folders()
        self.lasting = Lasting()
        self.first, self.second = Gated(launcher, also), Gated(launcher, also)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.first.retire()
        self.second.retire()
        self.lasting.close()
        self.folders.close()

    def confirm_gate(self) -> None:
        """Raises `Skip`, with the reason, unless the port starts behind the gate."""
        try:
            self.first.running()
        except AdapterBroke as broke:
            raise self.first.gate.why_not_started(broke) from None
