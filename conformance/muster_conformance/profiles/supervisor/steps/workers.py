"""Steps that play a worker to the port's supervisor, or a supervisor to its worker, and look at what is left."""

import os
import socket
import subprocess
from collections.abc import Iterable, Set
from contextlib import suppress
from typing import Any, Literal

import msgspec
import psutil

from muster.core.frames.codec import to_json
from muster.core.supervisor.handle import State
from muster.core.supervisor.startup import DESCRIPTOR_VARIABLE, Startup
from muster_conformance.errors import Mismatch
from muster_conformance.fuzz.model import request
from muster_conformance.profiles.frames.pieces import Envelope, Piece, check_stream, show_frame
from muster_conformance.profiles.supervisor.messages import Run, Standing, Status
from muster_conformance.profiles.supervisor.processes import CaseProcesses
from muster_conformance.profiles.supervisor.wire import Wire
from muster_conformance.scenes import patterns
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import Step, step
from muster_conformance.steps.base import refuse_beside
from muster_conformance.steps.polling import eventually
from muster_conformance.steps.requests import Await, save_variables
from muster_conformance.text import show_value

NEVER_MS = 3_600_000
_FINAL = ["STOPPED", "FAILED"]
_NEVER = {"start_ms": NEVER_MS, "heartbeat_ms": NEVER_MS, "lost_ms": 3 * NEVER_MS, "stage_ms": NEVER_MS}


def message_piece(name: str, request_id: str | None, **payload: Any) -> dict[str, Any]:
    """Describes a well-formed message, as a piece of a stream."""
    return {"message": {"type": name, "request_id": request_id, "payload": payload}}


def check_names(field: str, given: Iterable[str], known: Iterable[str]) -> None:
    if unknown := set(given).difference(known):
        raise ValueError(f"{field}: {min(unknown)!r} is not one of {', '.join(known)}")


@step("supervisor.stage")
class OpenSupervisor(Step):
    """Sends `supervisor.open`, with a new folder. Each time that is not in `times` is an hour or more. With
    `folder_bytes`, the folder's path has that many bytes, and far fewer characters.
    """

    times: dict[str, int | None] = {}
    manual: bool = False
    folder_bytes: int | None = None

    def validate(self, given: Set[str]) -> None:
        check_names("times", self.times, _NEVER)

    def run(self, scene: Scene) -> None:
        if self.folder_bytes:
            scene.part(CaseProcesses).lengthen_folder(self.folder_bytes)
        folder = str(scene.part(CaseProcesses).folder)
        scene.port.request("supervisor.open", {"folder": folder, "manual": self.manual, **_NEVER, **self.times})


class OnWorker(Step, kw_only=True):
    worker: str = "W1"


@step("supervisor.launch")
class Launch(OnWorker, kw_only=True):
    """Has the port start the scripted worker, or its own `agent`, in a request that begins under the worker's name.
    Then brings it `to` a state by the shortest way, where a turn's id is saved as `R1` and an approval's as `A1`.
    With no state, it does not even wait for the process.
    """

    to: Literal["STARTING", "READY", "RUNNING", "WAITING_APPROVAL", "IDLE"] | None = "READY"
    agent: bool = False
    trust: Any = "careful"

    def run(self, scene: Scene) -> None:
        processes, worker = scene.part(CaseProcesses), self.worker
        args = {"worker": worker, "command": processes.command(worker, self.agent), "trust": scene.fill(self.trust)}
        scene.port.begun[worker] = scene.port.begin("supervisor.start", args)
        if self.to is None:
            return
        process = processes.named(worker)
        if self.to == "STARTING":
            return
        if not self.agent:
            process.connect()
            self._say(scene, "ready", None, token=process.startup().token)
        Await(request=worker).run(scene)
        if self.to != "READY":
            self._run_turn(scene, worker, self.to)

    def _run_turn(self, scene: Scene, worker: str, state: str) -> None:
        text = {"RUNNING": "wait", "WAITING_APPROVAL": "ask"}.get(state, "one")
        request(Run(worker=worker, text=text), save={"R1": "request_id"}).run(scene)
        if not self.agent:
            Hear(worker=worker, expect=[{"type": "run_turn", "request_id": "${R1}"}]).run(scene)
            if text == "ask":
                self._say(scene, "approval_request", "${R1}", approval_id="A1", plan="first plan")
            elif text == "one":
                self._say(scene, "turn_completed", "${R1}", reply="one")
        save = {"A1": "approval_id"} if text == "ask" else {}
        Until(worker=worker, states=[state], expect={"state": state}, save=save).run(scene)

    def _say(self, scene: Scene, name: str, request_id: str | None, **payload: str) -> None:
        Send(worker=self.worker, stream=[message_piece(name, request_id, **payload)]).run(scene)


@step("supervisor.adopt")
class Adopt(OnWorker):
    """Starts the port's test agent with the suite as its supervisor, and waits for it to connect. The token is
    `secret`, and the trust profile `careful`.
    """

    heartbeat_ms: int = NEVER_MS

    def run(self, scene: Scene) -> None:
        processes, worker = scene.part(CaseProcesses), self.worker
        listener = scene.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(path := f"{processes.root}/{len(processes.by_name)}")
        listener.listen()
        ours, theirs = map(scene.cleanup.enter_context, socket.socketpair())
        ours.sendall(to_json(Startup(path, worker, "secret", "careful", self.heartbeat_ms)._asdict() | {"later": 1}))
        ours.shutdown(socket.SHUT_WR)
        agent = subprocess.Popen(
            processes.command(worker, is_agent=True),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=scene.cleanup.enter_context(scene.folder.path("agent.stderr").open("wb")),
            env=scene.part(_environment) | {DESCRIPTOR_VARIABLE: str(theirs.fileno())},
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        scene.cleanup.callback(agent.wait)
        scene.cleanup.callback(agent.kill)
        theirs.close()
        process = processes.named(worker)
        listener.settimeout(scene.launcher.timeout)
        try:
            peer = scene.cleanup.enter_context(listener.accept()[0])
        except TimeoutError:
            stderr = (scene.folder.read("agent.stderr") or b"").decode(errors="replace")
            raise Mismatch(f"the test agent did not connect. Its stderr: {show_value(stderr)}") from None
        process.wire = Wire(worker, "supervisor", lambda: _receive(peer), lambda data, _: _send(peer, data))
        process.hang_up = peer.close
        process.holds_descriptor = lambda: _receive(ours) is None


def _environment(scene: Scene) -> dict[str, str]:
    """Gives the adapter's environment, which its agent may need as much."""
    with suppress(psutil.Error):
        return psutil.Process(scene.variables["main.pid"]).environ()
    return dict(os.environ)


def _receive(peer: socket.socket) -> bytes | None:
    try:
        peer.setblocking(False)
        return peer.recv(1 << 20)
    except BlockingIOError:
        return None
    except OSError:
        return b""


def _send(peer: socket.socket, data: bytes) -> int:
    try:
        peer.setblocking(False)
        return peer.send(data)
    except BlockingIOError:
        return 0
    except OSError:
        return len(data)


@step("supervisor.cue")
class Cue(OnWorker, kw_only=True):
    """Has the scripted worker `connect` anew, `close` the connection, `stop_reading` so that writes to it fail, `exit`
    with `status`, `crash` by SIGKILL, `ignore_term` from now on, or `fork` a tool. That is named `W1.tool` for `W1`,
    ignores SIGTERM, and keeps the socket open; with `escape` it also leaves the process group, and with `daemon` it
    also forks twice. A worker or a tool can also `freeze` by SIGSTOP, or `rename` itself to brackets, spaces and half
    a character. For an adopted agent, it is the suite that can `close`.
    """

    act: Literal[
        "connect",
        "close",
        "stop_reading",
        "exit",
        "crash",
        "ignore_term",
        "fork",
        "escape",
        "daemon",
        "freeze",
        "rename",
    ]
    status: int = 0

    def validate(self, given: Set[str]) -> None:
        if self.status and self.act != "exit":
            refuse_beside(given, "act", "status")

    def run(self, scene: Scene) -> None:
        processes, worker = scene.part(CaseProcesses), self.worker
        process = processes.named(worker)
        scene.transcript.note(f"{worker}: {self.act}", self.status if self.act == "exit" else None)
        match self.act:
            case "connect":
                process.connect()
            case "close":
                process.hang_up()
            case "freeze":
                process.freeze()
            case "exit":
                process.cue("exit", self.status)
            case "fork" | "escape" | "daemon":
                process.cue("fork", f"{worker}.tool", self.act != "fork", self.act == "daemon")
                processes.named(f"{worker}.tool")
            case _:
                process.cue(self.act)


@step("supervisor.send")
class Send(OnWorker, kw_only=True):
    """Writes a `stream` of [pieces](frames.md#the-adapter) on the worker's connection. With `exit`, the scripted worker
    exits with that status the moment that the last byte is written.
    """

    stream: list[Any]
    exit: int | None = None

    def validate(self, given: Set[str]) -> None:
        check_stream(self.stream)

    def run(self, scene: Scene) -> None:
        worker, wire = self.worker, scene.part(CaseProcesses).wire(self.worker)
        frames = wire.frames(msgspec.convert(scene.fill(self.stream), list[Piece]))
        for frame in frames if len(frames) < 9 else [*frames[:2], *frames[-2:]]:
            scene.transcript.note(f"{worker}: to the port {show_frame(frame)}")
        unsent = bytearray().join(frames)

        def is_sent() -> bool:
            while unsent and (written := wire.write(bytes(unsent), self.exit)):
                del unsent[:written]
            return not unsent

        if not eventually(scene, is_sent):
            raise Mismatch(f"the port has stopped reading from {worker}")


@step("supervisor.hear")
class Hear(OnWorker, kw_only=True):
    """Waits for as many messages as `expect` has, and matches all that have come since the last such step. Heartbeats
    are left out, unless it waits for some `heartbeats` too. There may be `most_heartbeats`. With `closed`, it waits
    for the end of the stream, and with `last` it then matches only the last messages.
    """

    expect: list[Any] = []
    save: dict[str, str] = {}
    heartbeats: int = 0
    most_heartbeats: int | None = None
    closed: bool = False
    last: bool = False

    def expected_shape(self) -> Any:
        return list[Envelope]

    def run(self, scene: Scene) -> None:
        worker, wire = self.worker, scene.part(CaseProcesses).wire(self.worker)
        heard: list[dict[str, Any]] = []

        def has_come() -> bool:
            wire.listen()
            heard[:] = [message for message in wire.unheard if message["type"] != "heartbeat"]
            is_enough = len(heard) >= len(self.expect) and len(wire.unheard) - len(heard) >= self.heartbeats
            is_too_much = len(heard) > len(self.expect) and not self.last
            return wire.is_closed or is_too_much or (is_enough and not self.closed)

        eventually(scene, has_come)
        beats, wire.unheard = len(wire.unheard) - len(heard), []
        if self.last:
            heard = heard[-len(self.expect) :]
        for message in heard[:8]:
            scene.transcript.note(f"{worker}: from the port", message)
        scene.expect(self.expect, heard, "messages on the connection")
        if beats < self.heartbeats:
            raise Mismatch(f"expected {self.heartbeats} heartbeats, got {beats}")
        if self.most_heartbeats is not None and beats > self.most_heartbeats:
            raise Mismatch(f"expected at most {self.most_heartbeats} heartbeats, got {beats}")
        if self.closed and not wire.is_closed:
            raise Mismatch("expected the port to close the connection, and it did not")
        save_variables(scene, self.save, heard)


@step("supervisor.until")
class Until(OnWorker, kw_only=True):
    """Asks for the status until the handle is in one of `states`, or final. Then settles, and matches it."""

    states: list[str] = []
    expect: Any = {}
    save: dict[str, str] = {}

    def validate(self, given: Set[str]) -> None:
        super().validate(given)
        check_names("states", self.states, State)

    def expected_shape(self) -> Any:
        return Standing

    def run(self, scene: Scene) -> None:
        args, wanted = {"worker": self.worker}, [*self.states, *_FINAL]
        with scene.transcript.paused():
            arrived = eventually(scene, lambda: scene.port.request("supervisor.status", args)["state"] in wanted)
        scene.port.settle()
        if not arrived:
            state = scene.port.request("supervisor.status", args)["state"]
            raise Mismatch(f"expected the state to become {' or '.join(self.states or _FINAL)}, and it stayed {state}")
        request(Status(worker=self.worker), expect=self.expect, save=self.save).run(scene)


class _Facts(msgspec.Struct):
    """Declares what `expect` sees of a process."""

    status: str
    terms: int
    own_group: bool
    record: Startup
    private_socket: bool
    socket_exists: bool
    holds_descriptor: bool | None
    token_in_arguments: bool
    token_in_environment: bool
    token_in_socket_path: bool
    token_in_log: bool


@step("supervisor.process")
class CheckProcess(OnWorker, kw_only=True):
    """Matches what the system knows of a worker or a tool, at once, or if `soon`, within the usual time."""

    expect: dict[str, Any]
    soon: bool = False

    def validate(self, given: Set[str]) -> None:
        super().validate(given)
        check_names("expect", self.expect, _Facts.__struct_fields__)  # facts are gathered by name: no operator

    def expected_shape(self) -> Any:
        return _Facts

    def run(self, scene: Scene) -> None:
        processes, worker = scene.part(CaseProcesses), self.worker
        process = processes.named(worker)
        facts: dict[str, Any] = {
            "status": process.status,
            "terms": lambda: process.cue("terms"),
            "own_group": lambda: process.group == process.pid,
            "record": lambda: process.startup()._asdict(),
            "private_socket": lambda: processes.is_private(process.startup().socket),
            "socket_exists": lambda: os.path.lexists(process.startup().socket),
            "holds_descriptor": lambda: process.holds_descriptor(),
            "token_in_arguments": lambda: process.startup().token in repr(process.argv),
            "token_in_environment": lambda: process.startup().token in repr(process.environment),
            "token_in_socket_path": lambda: process.startup().token in process.startup().socket,
            "token_in_log": lambda: process.startup().token in processes.log(),
        }

        def seen() -> dict[str, Any]:
            return {name: facts[name]() for name in self.expect}

        if self.soon:
            eventually(scene, lambda: patterns.fits(scene.fill(self.expect), seen()))
        scene.expect(self.expect, seen(), f"process {worker}")


@step("supervisor.holds")
class CheckView(Step):
    """Reads a `view`, and checks that it held some events, but `at_most` so many."""

    view: str
    at_most: int

    def run(self, scene: Scene) -> None:
        events = scene.port.request("supervisor.read", {"view": self.view})["events"]
        scene.expect({"$between": [1, self.at_most]}, len(events), "the number of events in the view")
