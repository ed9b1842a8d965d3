"""Starts adapters from one command, and sees to it that none outlives the run."""

import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Self

from muster_conformance.adapters.adapter import Adapter, Trace
from muster_conformance.errors import AdapterBroke
from muster_conformance.text import show_tail

DEFAULT_TIMEOUT = 5.0
# -P keeps the working directory, which is the user's project, off the import path.
REFERENCE_ADAPTER = [sys.executable, "-P", "-m", "muster_tools.adapter"]


class Launcher:
    def __init__(self, command: Sequence[str], timeout: float = DEFAULT_TIMEOUT, trace: Trace | None = None) -> None:
        self.command = list(command)
        self.timeout = timeout
        self.is_stopped = False
        self._trace = trace
        self._adapters: list[Adapter] = []
        self._guard = threading.Lock()

    def spawn(self, env: Mapping[str, str] | None = None, wrapper: Sequence[str] = ()) -> Adapter:
        """An adapter that has not been greeted yet. `wrapper` goes before the command, as the gate's does."""
        with self._guard:
            if self.is_stopped:
                raise AdapterBroke("the run was stopped")
            adapter = Adapter([*wrapper, *self.command], env, self._trace)
            self._adapters = [other for other in self._adapters if other.is_running] + [adapter]
        return adapter

    def greet(self, adapter: Adapter) -> Adapter:
        try:
            adapter.greet(2 * self.timeout)
        except AdapterBroke as broke:
            adapter.kill()
            if stderr := adapter.take_stderr():
                broke.details["adapter's stderr"] = show_tail(stderr)
            raise
        return adapter

    def interrupt(self) -> None:
        """Safe from any thread: whoever waits for an adapter sees it end, and can start no other."""
        with self._guard:
            self.is_stopped = True
            for adapter in self._adapters:
                adapter.signal(signal.SIGKILL)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for adapter in self._adapters:
            adapter.kill()
