"""The supervisor's side of `keeper.py`: it has commands started, and learns when all that they started is gone."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Thread

from msgspec import Struct

from muster.runtime.supervisor.channel import Channel, Receiver
from muster.runtime.supervisor.pipes import pipe_holding, pipe_to

_KEEPER = str(Path(__file__).with_name("keeper.py"))
_IDLE_SECONDS = 1
_OUR_STDERR = 2

OnExit = Callable[[int | None], None]  # is given the root's return code
OnGone = Callable[[str | None], None]  # is given the reason why the command did not start, if it did not


class Command(Struct, frozen=True, kw_only=True):
    """Says what to start, from a list of arguments and never through a shell (SUP-5).

    `env` is added to ours. With no receivers, `stdout` goes to our stderr, and `stderr` goes where `stdout` does. The
    command can read each item of `inherited` from a descriptor, whose number is in the variable of that name (SUP-6).
    `sees_our_death` says that the command exits by itself when we die (SUP-32), and is to be left a moment for that.
    """

    arguments: Sequence[str]
    cwd: str | Path | None
    env: Mapping[str, str]
    stdin: bytes | None = None
    stdout: Sequence[Receiver] = ()
    stderr: Sequence[Receiver] = ()
    inherited: Mapping[str, bytes] = {}
    sees_our_death: bool = False


class ProcessTree:
    """Stands for a command, which is the root, and all that descends from it.

    `on_exit` is called when the root has exited, and `on_gone` when the rest has too. With no `returncode` by then,
    `error` says why the command did not start, or else its keeper was killed. `was_signalled` tells whether we had
    signalled the root before it exited, and `survivors` has the pids that we were not allowed to signal.
    """

    def __init__(self, control: int, on_exit: OnExit, on_gone: OnGone) -> None:
        self.pid: int | None = None
        self.returncode: int | None = None
        self.error: str | None = None
        self.was_signalled = False
        self.survivors: list[int] = []
        self._control = Channel(control, self._receive)
        self._on_exit = on_exit
        self._on_gone = on_gone
        self._unread = b""

    def terminate(self) -> None:
        """Sends every process SIGTERM."""
        self._control.send(b"T")

    def kill(self) -> None:
        """Sends every process SIGKILL."""
        self._control.send(b"K")

    def end(self) -> None:
        """Sends every process SIGTERM, and after the grace period SIGKILL."""
        self._control.send(b"E")

    def _receive(self, chunk: bytes) -> None:
        *lines, self._unread = (self._unread + chunk).split(b"\n")
        for news in map(json.loads, lines):
            self.pid = news.get("pid", self.pid)
            self.error = news.get("error", self.error)
            self.survivors = news.get("survivors", self.survivors)
            if "returncode" in news:
                self.returncode, self.was_signalled = news["returncode"], news["was_signalled"]
                self._on_exit(self.returncode)
        if not chunk:
            self._control.close()
            self._on_gone(self.error)


class Launcher:
    """Starts trees through one helper process, which by default it keeps only while there is work for it.

    `grace_seconds` is the time between SIGTERM and SIGKILL wherever a keeper acts by itself. Every keeper holds the
    descriptors in `held` open for as long as its tree lives.
    """

    def __init__(self, grace_seconds: float) -> None:
        self.held: Sequence[int] = ()
        self._grace_seconds = grace_seconds
        self._requests: socket.socket | None = None
        self._live_trees = 0
        self._stays_open = False
        self._idle_timer: asyncio.TimerHandle | None = None

    def start(self, command: Command, on_exit: OnExit, on_gone: OnGone) -> ProcessTree:
        """Returns at once. It raises `OSError` or `ValueError` if it cannot even ask for the command to be started."""
        if not command.arguments:
            raise ValueError("the command is empty")
        order = {
            "command": [os.fsdecode(argument) for argument in command.arguments],
            "cwd": os.path.abspath(command.cwd or "."),
            "env": {**os.environ, **command.env},
            "inherited": list(command.inherited),
            "sees_our_death": command.sees_our_death,
            "grace_seconds": self._grace_seconds,
        }
        with ExitStack() as until_gone, ExitStack() as until_started:
            ours, theirs = socket.socketpair()
            until_gone.enter_context(ours)
            until_started.enter_context(theirs)
            order_pipe = until_started.enter_context(pipe_holding(json.dumps(order).encode()))
            self._request([theirs.fileno(), order_pipe, *_open_streams(command, until_started, until_gone), *self.held])
            outputs = until_gone.pop_all()
        self._live_trees += 1
        if self._idle_timer:
            self._idle_timer.cancel()

        def close_and_tell(error: str | None) -> None:
            outputs.close()
            self._live_trees -= 1
            if not (self._live_trees or self._stays_open):
                self._idle_timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.close)
            on_gone(error)

        return ProcessTree(ours.detach(), on_exit, close_and_tell)

    def keep_open(self) -> None:
        """Keeps the helper until `close`, so that no tree after the first waits for an interpreter to start."""
        self._stays_open = True

    def close(self) -> None:
        """Lets the helper exit once its keepers have. A later `start` gets a new one."""
        if self._requests:
            self._requests.close()
            self._requests = None

    def _request(self, descriptors: list[int]) -> None:
        if self._requests:
            with suppress(ConnectionError):  # somebody has killed the helper
                socket.send_fds(self._requests, [b"+"], descriptors)
                return
            self.close()
        ours, theirs = socket.socketpair()
        self._requests = ours
        with theirs:
            # In a session of its own, it is spared the terminal's Ctrl-C and Ctrl-Z.
            helper = subprocess.Popen(
                [sys.executable, "-P", _KEEPER],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        Thread(target=helper.wait, daemon=True).start()
        socket.send_fds(ours, [b"+"], descriptors)


def _open_streams(command: Command, until_started: ExitStack, until_gone: ExitStack) -> list[int]:
    """Gives the command's stdin, stdout, stderr and inherited descriptors, and then our ends of its output's pipes.

    The keeper holds the last too, or our death would break the command's pipes while it cleans up.
    """
    our_ends = []

    def output_to(receivers: Sequence[Receiver]) -> int:
        readable, writable = until_gone.enter_context(pipe_to(receivers))
        until_started.callback(os.close, writable)
        our_ends.append(readable)
        return writable

    if command.stdin is None:
        stdin = os.open(os.devnull, os.O_RDONLY)
        until_started.callback(os.close, stdin)
    else:
        stdin = until_started.enter_context(pipe_holding(command.stdin))
    stdout = output_to(command.stdout) if command.stdout else _OUR_STDERR  # never a pipe that nobody reads (SUP-42)
    stderr = output_to(command.stderr) if command.stderr else stdout
    inherited = [until_started.enter_context(pipe_holding(data)) for data in command.inherited.values()]
    return [stdin, stdout, stderr, *inherited, *our_ends]
