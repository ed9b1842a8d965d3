"""Steps that start a process for a lock to name, or an adapter with less power than usual."""

import hashlib
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from typing import Literal

from muster_conformance.errors import AdapterBroke, Skip
from muster_conformance.profiles.lock.steps.files import STRANGER
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import Step, step
from muster_conformance.steps.polling import eventually

# Caches that a runtime writes as it starts would meet our limits, and so would the ring of io_uring.
_PLAIN_RUNTIME = {"PYTHONDONTWRITEBYTECODE": "1", "UV_USE_IO_URING": "0"}
_NAME_BYTES = 15
_HEADLESS = """
import ctypes, os, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()
ctypes.CDLL(None).pthread_exit(None)
"""


@step("lock.process")
class Bystander(Step):
    """Brings a process of the suite's own to `state`, and sets `${holder.pid}`. With `identify`, it also sets
    `${holder.machine}`, `${holder.boot}`, `${holder.namespace}`, `${holder.start}` and `${main.start}`. A `headless`
    one has lost its main thread, and lives on in another. Any other can have a `name`, of which the kernel keeps 15
    bytes.
    """

    state: Literal["alive", "headless", "zombie", "dead"] = "alive"
    name: str | None = None
    identify: bool = False

    def run(self, scene: Scene) -> None:
        scene.port.need_shared_pids()
        process = _headless(scene) if self.state == "headless" else scene.part(_bystander)
        if self.name:
            _rename(scene, process, self.name)
        scene.variables["holder.pid"] = process.pid
        if self.identify or self.state == "zombie":
            scene.variables |= {f"holder.{name}": value for name, value in _identity(process.pid).items()}
            scene.variables["main.start"] = _identity(scene.variables["main.pid"])["start"]
        if self.state in ("zombie", "dead"):
            process.kill()
        if self.state == "zombie":
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        elif self.state == "dead":
            process.wait()
        scene.transcript.note(f"process {process.pid} is {self.state}")


def _spawn(scene: Scene, *command: str) -> "subprocess.Popen[bytes]":
    # Its input ends with the suite, so it cannot outlive it.
    process = scene.cleanup.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0))
    scene.cleanup.callback(process.kill)
    return process


def _bystander(scene: Scene) -> "subprocess.Popen[bytes]":
    # Only a process itself may change its name.
    return _spawn(scene, "sh", "-c", 'while read -r name; do printf %b "$name" > /proc/self/comm; done')


def _headless(scene: Scene) -> "subprocess.Popen[bytes]":
    process = _spawn(scene, sys.executable, "-I", "-S", "-c", _HEADLESS)
    _await_stat(scene, process.pid, b") Z ")
    if process.poll() is not None:
        raise Skip("a process does not outlive its main thread here")
    return process


def _rename(scene: Scene, process: "subprocess.Popen[bytes]", name: str) -> None:
    assert process.stdin
    _identity(process.pid)  # skips where there is no /proc
    spelt = scene.folder.content(name)
    process.stdin.write(spelt.replace(b"\n", b"\\n") + b"\n")
    _await_stat(scene, process.pid, b"(%s)" % spelt[:_NAME_BYTES])


def _await_stat(scene: Scene, pid: int, text: bytes) -> None:
    path = Path(f"/proc/{pid}/stat")
    if not (path.exists() and eventually(scene, lambda: text in path.read_bytes())):
        raise Skip(f"this system does not show {text!r} in {path}")


def _identity(pid: int) -> dict[str, str]:
    """The parts of an `inst`, worked out from the chapter."""
    machine_id = Path("/etc/machine-id").read_bytes().strip() if os.path.exists("/etc/machine-id") else b""
    try:
        return {
            "machine": hashlib.sha256(machine_id + b":" + socket.gethostname().encode()).hexdigest()[:8],
            "boot": Path("/proc/sys/kernel/random/boot_id").read_text()[:8],
            "namespace": os.readlink("/proc/self/ns/pid").strip("pid:[]"),
            "start": Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode(),
        }
    except OSError:
        raise Skip("this system has no /proc") from None


@step("lock.confine")
class Confine(Step):
    """Starts the adapter `on` so that it cannot write more than `file_blocks` of 512 bytes to a file, as on a full
    disk, or with an octal `umask`. With neither, it is started so that modes and owners bind it even if it is root,
    and as a `member` it is then in the group that `lock.chown` gives the table to.
    """

    on: str
    file_blocks: int | None = None
    umask: str | None = None
    member: bool = False

    def run(self, scene: Scene) -> None:
        wrapper = []
        if self.file_blocks is not None:
            wrapper = ["sh", "-c", f'trap "" XFSZ; ulimit -f {self.file_blocks}; exec "$@"', "sh"]
        elif self.umask:
            wrapper = ["sh", "-c", f'umask {int(self.umask, 8):o}; exec "$@"', "sh"]
        elif os.geteuid() == 0:
            if not shutil.which("setpriv"):
                raise Skip("modes do not bind root, and setpriv is not installed")
            powers = "-chown,-dac_override,-dac_read_search"
            wrapper = ["setpriv", f"--bounding-set={powers}", f"--inh-caps={powers}"]
            if self.member:
                wrapper.append(f"--groups={STRANGER.group}")
        scene.observer.is_table_troubled = True
        try:
            scene.port.start(self.on, env=_PLAIN_RUNTIME, wrapper=wrapper)
        except AdapterBroke as broke:
            raise Skip(f"the adapter does not start when it is confined: {broke}") from None
