"""A worker's process, with its start-up record and its log."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from msgspec import Struct

from muster.core.supervisor.startup import DESCRIPTOR_VARIABLE
from muster.runtime.supervisor.pipes import OutputLog, OutputPipe, pipe_holding
from muster.runtime.supervisor.trees import Command, Launcher, OnExit, OnGone, ProcessTree

_STDERR = 2


class Launch(Struct, frozen=True):
    """How to start a worker. `env` is added to ours. What it prints is appended to `log`, or goes to our stderr."""

    command: Sequence[str]
    trust: Any = None
    cwd: str | Path | None = None
    env: Mapping[str, str] = {}
    log: str | Path | None = None


def start_child(launcher: Launcher, launch: Launch, record: bytes, on_exit: OnExit, on_gone: OnGone) -> ProcessTree:
    """Starts the worker from its list of arguments, and gives it the record on a descriptor (SUP-5, SUP-6)."""
    with ExitStack() as until_started, ExitStack() as until_gone:
        output, held = _STDERR, []
        if launch.log:
            log = OutputLog(launch.log)
            log.create()
            pipe = OutputPipe(log.write)
            until_gone.callback(pipe.close)
            until_started.callback(os.close, pipe.writable)
            output, held = pipe.writable, [pipe.readable]
        command = Command(
            arguments=launch.command,
            cwd=launch.cwd,
            env=launch.env,
            stdin=until_started.enter_context(open(os.devnull, "rb")).fileno(),
            stdout=output,
            stderr=output,
            inherited={DESCRIPTOR_VARIABLE: until_started.enter_context(pipe_holding(record))},
            held=held,
            sees_our_death=True,  # SUP-32
        )

        def close_and_tell(error: str | None) -> None:
            still_open.close()
            on_gone(error)

        tree = launcher.start(command, on_exit, close_and_tell)
        still_open = until_gone.pop_all()
    return tree
