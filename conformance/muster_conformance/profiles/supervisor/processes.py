"""The processes of one case, as the suite sees them from outside the port."""

import marshal
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil

from muster.core.supervisor.startup import DESCRIPTOR_VARIABLE, Startup
from muster_conformance.errors import Mismatch, SuiteError
from muster_conformance.profiles.supervisor.wire import Wire
from muster_conformance.scenes.conversation import MAIN
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps.polling import eventually

SCRIPTED_WORKER = str(Path(__file__).with_name("scripted_worker.py"))


class CuedProcess:
    """A scripted worker, one of its tools, or the port's test agent. Only the last takes no cues."""

    def __init__(self, scene: Scene, control: socket.socket) -> None:
        self._scene = scene
        self._control = scene.cleanup.enter_context(control)
        control.settimeout(scene.launcher.timeout)
        self._answers = scene.cleanup.enter_context(control.makefile("rb"))
        self.name, self.pid, self.group, self.argv, self.environment = marshal.load(self._answers)
        self.wire: Wire | None = None
        self.hang_up: Callable[[], None] = lambda: self.cue("close")
        self.holds_descriptor: Callable[[], bool | None] = lambda: None
        self._startup: Startup | None = None
        self._process = None
        with suppress(psutil.NoSuchProcess):
            self._process = psutil.Process(self.pid)

    def cue(self, *cue: Any, if_dead: Any = None) -> Any:
        try:
            self._control.sendall(marshal.dumps(cue))
            return marshal.load(self._answers)
        except (OSError, EOFError):
            return if_dead

    def status(self) -> str:
        with suppress(psutil.NoSuchProcess):
            if self._process and self._process.is_running():
                return "zombie" if self._process.status() == psutil.STATUS_ZOMBIE else "alive"
        return "gone"

    def freeze(self) -> None:
        """Stops the process until the case ends. It then has to go on, to see that it should exit."""
        assert self._process
        self._process.suspend()
        self._scene.cleanup.callback(self._thaw)

    def _thaw(self) -> None:
        assert self._process
        with suppress(psutil.NoSuchProcess):
            self._process.resume()

    def startup(self) -> Startup:
        """Gives the start-up record, which is read when it is first wanted (SUP-5)."""
        if self._startup is None:
            data = self._read_record()
            try:
                record = msgspec.json.decode(data)
                self._startup = msgspec.convert([record[key] for key in Startup._fields], Startup)
            except (ValueError, LookupError, TypeError) as error:
                raise Mismatch(f"the start-up record is malformed ({error!r})", {"record": repr(data[:400])}) from None
            self._scene.variables[f"{self.name}.token"] = self._startup.token
        return self._startup

    def _read_record(self) -> bytes:
        number, data = self.environment.get(DESCRIPTOR_VARIABLE, ""), bytearray()
        if not number.isdecimal():
            raise Mismatch(f"expected a descriptor's number in {DESCRIPTOR_VARIABLE}, got {number!r}")

        def has_ended() -> bool:
            while chunk := self.cue("read", int(number), if_dead=b""):
                data.extend(chunk)
            return chunk is not None

        if not eventually(self._scene, has_ended):
            raise Mismatch("the start-up descriptor never came to its end. Has the port closed its own copy?")
        return bytes(data)

    def connect(self) -> None:
        why_not: str | None = None

        def is_answered() -> bool:
            nonlocal why_not
            why_not = self.cue("connect", self.startup().socket, if_dead="it has been killed")
            return why_not is not None

        if not eventually(self._scene, is_answered):
            why_not = "its backlog stays full"
        if why_not:
            raise Mismatch(f"{self.name} cannot connect to {self.startup().socket}: {why_not}")
        self.wire = Wire(self.startup().worker_id, "worker", self._read, self._write)

    def _read(self) -> bytes | None:
        chunk: bytes | None = self.cue("read", None, if_dead=b"")
        return chunk

    def _write(self, data: bytes, then_exit: int | None) -> int:
        return int(self.cue("write", data, then_exit, if_dead=len(data)))


class CaseProcesses:
    """Knows a case's processes by name. The port's sockets go in `folder`, whose path is as short as they need."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.root = tempfile.mkdtemp(prefix="muster-", dir="/tmp" if len(tempfile.gettempdir().encode()) > 24 else None)
        scene.cleanup.callback(shutil.rmtree, self.root, ignore_errors=True)
        self.folder = Path(self.root, "s")
        self.folder.mkdir()
        self.folder.chmod(0o755)
        self.by_name: dict[str, CuedProcess] = {}
        self._log = ""
        self._listener = scene.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.bind(f"{self.root}/cues")
        self._listener.listen(128)
        self._listener.setblocking(False)

    def lengthen_folder(self, size: int) -> None:
        """Moves on to a folder whose path has `size` bytes, most of them in characters of two."""
        letters, odd = divmod(size - len(os.fsencode(self.folder)) - 1, 2)
        self.folder /= os.fsdecode("é".encode() * letters + b"x" * odd)
        self.folder.mkdir()

    def command(self, name: str, is_agent: bool) -> list[str]:
        self._scene.port.need_shared_pids()
        agent = self._scene.port.request("supervisor.agent")["command"] if is_agent else []
        self.by_name.pop(name, None)
        return [sys.executable, "-I", "-S", SCRIPTED_WORKER, f"{self.root}/cues", name, *agent]

    def has_arrived(self, name: str) -> bool:
        """Tells whether the process has introduced itself."""
        with suppress(OSError, EOFError):
            while name not in self.by_name:
                process = CuedProcess(self._scene, self._listener.accept()[0])
                self.by_name[process.name] = process
        return name in self.by_name

    def named(self, name: str) -> CuedProcess:
        """Waits for the process to introduce itself."""
        if not eventually(self._scene, lambda: self.has_arrived(name)):
            raise Mismatch(f"expected a process for {name}, and none was started")
        return self.by_name[name]

    def kill_all(self) -> None:
        """Ends each scripted process that has introduced itself by now."""
        self.has_arrived("")  # no process has that name, so all that wait are met
        for process in self.by_name.values():
            process.cue("crash")

    def wire(self, name: str) -> Wire:
        if wire := self.named(name).wire:
            return wire
        raise SuiteError(f"{name} has no connection")

    def log(self) -> str:
        """Gives what the port has printed lately, and its answers to `supervisor.start`."""
        self._scene.port.settle()
        self._log += self._scene.port.adapters[MAIN].take_stderr()
        return self._log + repr([pending.reply for pending in self._scene.port.begun.values()])

    def is_private(self, path: str) -> bool:
        """Tells whether the socket, or a folder that the port made for it, shuts out every other user (SUP-9)."""
        made = [part for part in (Path(path), *Path(path).parents) if self.folder.resolve() in part.resolve().parents]
        return any(part.exists() and not os.stat(part).st_mode & 0o077 for part in made)
