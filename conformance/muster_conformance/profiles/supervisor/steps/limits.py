"""Steps that pause a supervisor, repeat its work, and fill its pipes, its backlog and its socket's path."""

import os
import time
from collections.abc import Set
from pathlib import Path

from muster.core.supervisor.handle import State
from muster_conformance.errors import Allowed, Mismatch, Skip
from muster_conformance.profiles.supervisor.processes import CaseProcesses
from muster_conformance.profiles.supervisor.steps.workers import Launch, OnWorker, check_names
from muster_conformance.scenes.census import Kind
from muster_conformance.scenes.conversation import MAIN
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import leaks, step, timing
from muster_conformance.steps.polling import eventually
from muster_conformance.steps.requests import Await

# More than a pipe holds, and than the MiB after which Node's `execFile` kills its child.
_OUTPUT_BYTES = 1_200_000
_LONGEST_SOCKET_PATH = 107  # SUP-44


@step("supervisor.pause")
class Pause(timing.Pause, kw_only=True):
    """Is like `pause`. The case is skipped if the handle of `W1` has left `state` before that, as on a busy machine."""

    state: str

    def validate(self, given: Set[str]) -> None:
        check_names("state", [self.state], State)
        super().validate(given)

    def run(self, scene: Scene) -> None:
        if scene.port.request("supervisor.status", {"worker": "W1"})["state"] != self.state:
            raise Skip("a time ran out before the port could be paused")
        time.sleep(0.1)  # a pause shows the fault only if it finds the port waiting for its sockets
        super().run(scene)


@step("supervisor.leaks")
class CheckLeaks(leaks.CheckLeaks, kw_only=True):
    """Is like `leaks`, with the files in the supervisor's folder. Since a final handle holds nothing, only threads may
    grow for as many as `times` rounds.
    """

    times: int = 6

    def folder(self, scene: Scene) -> Path:
        return scene.part(CaseProcesses).folder

    def most_rounds(self, kind: Kind) -> int:
        return leaks.MOST_KEPT if kind == "threads" else self.times


@step("supervisor.print")
class Print(OnWorker):
    """Has the scripted worker print over a MiB on its standard output, and as much on its standard error, and waits
    until it has. None of that is UTF-8, and there is no line break.
    """

    def run(self, scene: Scene) -> None:
        process = scene.part(CaseProcesses).named(self.worker)
        scene.transcript.note(f"{self.worker}: print {_OUTPUT_BYTES} bytes on stdout, and then on stderr")
        process.cue("print", _OUTPUT_BYTES)
        printed, error = 0, ""

        def has_moved_on() -> bool:
            nonlocal printed, error
            before = printed
            printed, error = process.cue("printed", if_dead=(printed, "it has been killed"))
            return printed > before or bool(error)

        while printed < 2 * _OUTPUT_BYTES and not error:  # a slow reader is no fault, as long as it reads
            if not eventually(scene, has_moved_on):
                error = "it is blocked, since nothing reads its output"
        scene.port.adapters[MAIN].take_stderr()  # or a report would show nothing else
        if error:
            stream = "output" if printed < _OUTPUT_BYTES else "error"
            raise Mismatch(f"{self.worker} cannot print on its standard {stream}: {error}")


@step("supervisor.crowd")
class Crowd(OnWorker, kw_only=True):
    """Has `peers` strangers connect to the worker's socket as fast as it lets them, and say nothing."""

    peers: int

    def run(self, scene: Scene) -> None:
        process = scene.part(CaseProcesses).named(self.worker)
        scene.transcript.note(f"{self.peers} strangers connect to the socket of {self.worker}")
        for _ in range(self.peers):
            process.connect()


@step("supervisor.fit")
class LaunchInLongFolder(OnWorker):
    """Has the port start the scripted worker, and checks that the start-up record names a socket that exists, by a path
    that fits. A start that is refused, and leaves no file behind, passes the case.
    """

    def run(self, scene: Scene) -> None:
        processes, worker = scene.part(CaseProcesses), self.worker
        before = set(Path(processes.root).rglob("*"))
        Launch(worker=worker, to=None).run(scene)
        start = scene.port.begun[worker]
        eventually(scene, lambda: start.reply is not None or processes.has_arrived(worker))
        if start.reply:
            Await(request=worker, refused=["start-failed"]).run(scene)
            if left := set(Path(processes.root).rglob("*")) - before:
                raise Mismatch(f"the start was refused, and has left {min(left)} behind")
            raise Allowed("the start was refused")
        path = processes.named(worker).startup().socket
        size = len(os.fsencode(path))
        if size > _LONGEST_SOCKET_PATH:
            raise Mismatch(f"the worker is given a path of {size} bytes, which fits no socket's address: {path}")
        if not Path(path).is_socket():
            raise Mismatch(f"the worker is given the path {path}, where there is no socket")
