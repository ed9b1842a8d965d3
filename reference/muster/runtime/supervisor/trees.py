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

from muster.runtime.supervisor.pipes import pipe_holding

_KEEPER = str(Path(__file__).with_name("keeper.py"))
_IDLE_SECONDS = 1

OnExit = Callable[[int | None], None]  # is given the root's return code
OnGone = Callable[[str | None], None]  # is given the reason why the command did not start, if it did not


class Command(Struct, frozen=True, kw_only=True):
    """Says what to start, and with which descriptors. Those stay the caller's to close.

    `env` is added to ours. The command also inherits each descriptor in `inherited`, and finds its number in the
    variable of that name. Those in `held` are only kept open until the tree is gone, even if this process dies.
    `sees_our_death` says that the command will exit by itself then, and is to be left a moment for that.
    """

    arguments: Sequence[str]
    cwd: str | Path | None
    env: Mapping[str, str]
    stdin: int
    stdout: int
    stderr: int
    inherited: Mapping[str, int] = {}
    held: Sequence[int] = ()
    sees_our_death: bool = False


class ProcessTree:
    """Stands for a command, which is the root, and all that descends from it.

    `on_exit` is called when the root has exited, and `on_gone` when the rest has too. With no `returncode` by then,
    `error` says why the command did not start, or else its keeper was killed. `was_signalled` tells whether we had
    signalled the root before it exited, and `survivors` has the pids that we were not allowed to signal.
    """

    def __init__(self, control: socket.socket, on_exit: OnExit, on_gone: OnGone) -> None:
        self.pid: int | None = None
        self.returncode: int | None = None
        self.error: str | None = None
        self.was_signalled = False
        self.survivors: list[int] = []
        self._control = control
        self._on_exit = on_exit
        self._on_gone = on_gone
        self._unread = b""
        control.setblocking(False)
        asyncio.get_running_loop().add_reader(control, self._read)

    def terminate(self) -> None:
        """Sends every process SIGTERM."""
        self._command(b"T")

    def kill(self) -> None:
        """Sends every process SIGKILL."""
        self._command(b"K")

    def end(self) -> None:
        """Sends every process SIGTERM, and after the grace period SIGKILL."""
        self._command(b"E")

    def _command(self, command: bytes) -> None:
        with suppress(OSError):  # the tree is gone already
            self._control.send(command)

    def _read(self) -> None:
        try:
            chunk = self._control.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        *lines, self._unread = (self._unread + chunk).split(b"\n")
        for news in map(json.loads, lines):
            self.pid = news.get("pid", self.pid)
            self.error = news.get("error", self.error)
            self.survivors = news.get("survivors", self.survivors)
            if "returncode" in news:
                self.returncode, self.was_signalled = news["returncode"], news["was_signalled"]
                self._on_exit(self.returncode)
        if not chunk:
            asyncio.get_running_loop().remove_reader(self._control)
            self._control.close()
            self._on_gone(self.error)


class Launcher:
    """Starts trees through one helper process, which it keeps only while there is work for it.

    `grace_seconds` is the time between SIGTERM and SIGKILL wherever a keeper acts by itself. Every keeper holds the
    descriptors in `held` open for as long as its tree lives.
    """

    def __init__(self, grace_seconds: float) -> None:
        self.held: Sequence[int] = ()
        self._grace_seconds = grace_seconds
        self._requests: socket.socket | None = None
        self._live_trees = 0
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
        descriptors = [command.stdin, command.stdout, command.stderr, *command.inherited.values(), *command.held]
        ours, theirs = socket.socketpair()
        with ExitStack() as on_failure, theirs:
            on_failure.enter_context(ours)
            with pipe_holding(json.dumps(order).encode()) as order_pipe:
                self._request([theirs.fileno(), order_pipe, *descriptors, *self.held])
            on_failure.pop_all()
        self._live_trees += 1
        if self._idle_timer:
            self._idle_timer.cancel()

        def count_and_tell(error: str | None) -> None:
            self._live_trees -= 1
            if not self._live_trees:
                self._idle_timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.close)
            on_gone(error)

        return ProcessTree(ours, on_exit, count_and_tell)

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
