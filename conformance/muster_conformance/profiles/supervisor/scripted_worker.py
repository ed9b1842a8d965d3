"""The scripted worker: a program that a port starts, and that does only what the suite tells it.

    python -I -S scripted_worker.py CONTROL NAME [AGENT…]

It waits for nothing but its next cue on the socket CONTROL, and exits when that closes. So does every process that it
forks. That is why none outlives its case, or the suite, whatever the port does. It imports little, to start quickly.
"""

import _thread
import errno
import marshal
import os
import select
import signal
import socket
import sys


class ScriptedWorker:
    """Each public method is a cue. None blocks: one that would, returns None."""

    def __init__(self, control_path: str, name: str) -> None:
        self._control_path = control_path
        self._wires: list[socket.socket] = []
        self._terms = 0
        self._printed = 0
        self._print_error = ""
        self._introduce(name)

    def _introduce(self, name: str) -> None:
        self._control = socket.socket(socket.AF_UNIX)
        self._control.connect(self._control_path)
        self._tell((name, os.getpid(), os.getpgrp(), sys.argv, dict(os.environ)))

    def _tell(self, answer: object) -> None:
        self._control.sendall(marshal.dumps(answer))  # type: ignore[arg-type]

    def _obey(self) -> None:
        with self._control.makefile("rb") as cues:
            while True:
                cue, *arguments = marshal.load(cues)
                self._tell(getattr(self, cue)(*arguments))

    def _become(self, agent: list[str]) -> None:
        """Runs the port's own agent in this process, and leaves a child to kill it when the case ends."""
        agent_pid = os.getpid()
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        if os.fork():
            os.execvp(agent[0], agent)
        self.ignore_term()
        os.closerange(0, self._control.fileno())
        os.closerange(self._control.fileno() + 1, 1 << 12)
        try:
            self._control.recv(1)
        finally:
            if os.getppid() == agent_pid:
                os.kill(agent_pid, signal.SIGKILL)

    def read(self, descriptor: int | None) -> bytes | None:
        """Reads from that descriptor, or else from the newest connection."""
        descriptor = self._wires[-1].fileno() if descriptor is None else descriptor
        try:
            os.set_blocking(descriptor, False)
            return os.read(descriptor, 1 << 20)
        except BlockingIOError:
            return None
        except OSError:
            return b""

    def connect(self, path: str) -> str | None:
        """Connects, or else returns the reason why it cannot. Earlier connections stay open."""
        self._wires.append(socket.socket(socket.AF_UNIX))
        self._wires[-1].setblocking(False)
        error = self._wires[-1].connect_ex(path)
        if error == errno.EAGAIN:  # the backlog is full
            self._wires.pop().close()
            return None
        return os.strerror(error) if error else ""

    def write(self, data: bytes, then_exit: int | None) -> int:
        try:
            written = self._wires[-1].send(data)
        except BlockingIOError:
            return 0
        except OSError:
            written = len(data)
        if written == len(data) and then_exit is not None:
            os._exit(then_exit)
        return written

    def print(self, size: int) -> None:
        """Begins to print so many bytes on each output. The writes block, as a real worker's do."""
        self._printed = 0
        _thread.start_new_thread(self._print, (size,))

    def _print(self, size: int) -> None:
        for descriptor in 1, 2:
            unsent = memoryview(b"\xff" * size)
            while unsent:
                try:
                    written = os.write(descriptor, unsent[: 1 << 16])
                except BlockingIOError:  # a process that shares the pipe has made it so
                    select.select([], [descriptor], [])
                except OSError as error:
                    self._print_error = os.strerror(error.errno or 0)
                    return
                else:
                    unsent = unsent[written:]
                    self._printed += written

    def printed(self) -> tuple[int, str]:
        return self._printed, self._print_error

    def rename(self) -> None:
        """Takes a name that misleads whoever splits `/proc/<pid>/stat`, and that the kernel cuts inside a character."""
        if os.path.exists("/proc/self/comm"):
            with open("/proc/self/comm", "wb") as name:
                name.write("a) Z 1\n(b 账单".encode())

    def stop_reading(self) -> None:
        self._wires[-1].shutdown(socket.SHUT_RD)

    def close(self) -> None:
        self._wires[-1].close()

    def exit(self, status: int) -> None:
        os._exit(status)

    def crash(self) -> None:
        os.kill(os.getpid(), signal.SIGKILL)

    def ignore_term(self) -> None:
        def count(*_: object) -> None:
            self._terms += 1

        signal.signal(signal.SIGTERM, count)

    def terms(self) -> int:
        return self._terms

    def fork(self, name: str, escapes: bool, forks_twice: bool) -> None:
        """Starts a tool that ignores SIGTERM and keeps all that it inherits open. It may leave its group and parent."""
        if child := os.fork():
            if forks_twice:
                os.waitpid(child, 0)
        else:
            os.close(self._control.detach())
            if escapes:
                os.setsid()
            if forks_twice and os.fork():
                os._exit(0)
            self.ignore_term()
            self._introduce(name)
            self._obey()


if __name__ == "__main__":
    try:
        worker = ScriptedWorker(sys.argv[1], sys.argv[2])
        if agent := sys.argv[3:]:
            worker._become(agent)
        else:
            worker._obey()
    except (OSError, EOFError) as error:
        if isinstance(error, FileNotFoundError | PermissionError):
            print(f"scripted worker: {error}", file=sys.stderr, flush=True)
        os._exit(70)
    os._exit(0)
