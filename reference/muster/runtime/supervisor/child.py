"""A worker's process, as the leader of a process group of its own."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Thread
from typing import Any

from msgspec import Struct

from muster.core.supervisor.startup import DESCRIPTOR_VARIABLE

_STDERR = 2


class Launch(Struct, frozen=True):
    """How to start a worker. `env` is added to ours. What it prints is appended to `log`, or goes to our stderr."""

    command: Sequence[str]
    trust: Any = None
    cwd: str | Path | None = None
    env: Mapping[str, str] = {}
    log: str | Path | None = None


class Child:
    """Calls `on_exit` in the event loop, once the process has been reaped and the rest of its group killed."""

    def __init__(self, launch: Launch, record: bytes, on_exit: Callable[[int], None]) -> None:
        if not launch.command:
            raise ValueError("the command is empty")
        theirs, ours = os.pipe()
        with ExitStack() as stack:
            stack.callback(os.close, theirs)
            # A record may be larger than a pipe, and a worker may never read it.
            Thread(target=_write_and_close, args=(ours, record), daemon=True).start()
            output = stack.enter_context(open(launch.log, "ab")) if launch.log else _STDERR
            self._process = subprocess.Popen(
                launch.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=launch.cwd,
                env={**os.environ, **launch.env, DESCRIPTOR_VARIABLE: str(theirs)},
                pass_fds=[theirs],
                start_new_session=True,
            )
        self.pid = self._process.pid
        Thread(target=self._watch, args=(asyncio.get_running_loop(), on_exit), daemon=True).start()

    def signal(self, number: int) -> bool:
        """False if the process is gone, when its id may be another's."""
        if is_alive := self._process.returncode is None:
            self._signal_group(number)
        return is_alive

    def _watch(self, loop: asyncio.AbstractEventLoop, on_exit: Callable[[int], None]) -> None:
        returncode = self._process.wait()
        self._signal_group(signal.SIGKILL)
        with suppress(RuntimeError):  # the loop has been closed
            loop.call_soon_threadsafe(on_exit, returncode)

    def _signal_group(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives EPERM for a group of zombies
            os.killpg(self.pid, number)


def _write_and_close(descriptor: int, data: bytes) -> None:
    with suppress(BrokenPipeError), open(descriptor, "wb") as pipe:
        pipe.write(data)
