"""Steps about the port's place in the network, its clients' bad manners, and the settings that it may lack."""

import ipaddress
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from muster_conformance.errors import Mismatch, NotApplicable, Skip, SuiteError
from muster_conformance.scenes.namespaces import start_unshared
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import Step, step

# It exists only in the case's own namespace. It is private, and has "127." in it, to meet two careless tests.
_NOT_LOOPBACK = "10.127.0.1"
_SOCKETS = 16


@step("dispatcher.has")
class NeedSetting(Step):
    """Ends the case, which then does not apply, unless the port has this `setting`."""

    setting: str

    def run(self, scene: Scene) -> None:
        if scene.port.request("dispatcher.configure")["settings"].get(self.setting) is None:
            raise NotApplicable(f"the port does not have the setting {self.setting}, which is optional")


@step("dispatcher.isolate")
class Isolate(Step):
    """Starts the adapter `on` in a network namespace that reaches nothing. Up to 16 later HTTP requests go there."""

    on: str

    def run(self, scene: Scene) -> None:
        program = str(Path(__file__).parents[1] / "own_network.py")
        with (
            tempfile.TemporaryDirectory(prefix="muster-", dir="/tmp") as folder,  # a socket's path has to be short
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver,
        ):
            receiver.bind(path := f"{folder}/sockets")
            inside = [sys.executable, "-I", "-S", program, path, _NOT_LOOPBACK, str(_SOCKETS)]
            start_unshared(scene, self.on, "network", ["--net"], inside)
            descriptors = socket.recv_fds(receiver, 16, _SOCKETS)[1]
        scene.part(_Network).sockets = [scene.cleanup.enter_context(socket.socket(fileno=fd)) for fd in descriptors]
        if not scene.port.adapters[self.on].shares_pids:
            raise Skip("the port has to run in the process that Muster starts, to be given a network of its own")


class _Network:
    """`sockets` are the unused ones of the case's own namespace, if it has one. `clients` are still connected."""

    def __init__(self, _: Scene) -> None:
        self.sockets: list[socket.socket] | None = None
        self.clients: list[socket.socket] = []


def client_socket(scene: Scene, is_remote: bool = False) -> socket.socket:
    """Gives a socket from which the port can be reached at 127.0.0.1. A remote one has another address itself."""
    sockets = scene.part(_Network).sockets
    if sockets is None and not is_remote:
        client = socket.socket()
    elif sockets:
        client = sockets.pop()
    else:
        raise SuiteError(f"a remote client needs `dispatcher.isolate`, after which there can be {_SOCKETS} requests")
    if is_remote:
        client.bind((_NOT_LOOPBACK, 0))
    client.settimeout(scene.launcher.timeout)
    return client


@step("dispatcher.bound")
class CheckBound(Step):
    """Checks that the port in the variable `port` is open on loopback addresses only. It asks the system, and connects
    to nothing.
    """

    def run(self, scene: Scene) -> None:
        scene.port.need_shared_pids()
        try:
            connections = psutil.Process(scene.variables["main.pid"]).net_connections("tcp")
        except psutil.AccessDenied:
            raise Skip("the port has to run as Muster's user, for its sockets to be listed") from None
        listening = [each.laddr for each in connections if each.status == psutil.CONN_LISTEN]
        addresses = [address for address, port in listening if port == scene.variables["port"]]
        if not addresses:
            raise Skip("the process whose pid is in hello has to be the one that listens")
        for address in addresses:
            if not ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback:
                raise Mismatch(f"the port listens on {address}, where other machines can reach it")


@step("dispatcher.clients")
class ConnectClients(Step):
    """Connects `count` clients, each of which sends `text` and reads nothing. They stay until the case ends, unless
    they `leave`: then they close their connections at once, and so do all earlier ones.
    """

    count: int = 1
    text: str = ""
    leave: bool = False

    def run(self, scene: Scene) -> None:
        data = scene.folder.content(self.text)
        scene.transcript.note(f"{self.count} clients connect, send this, and {'leave' if self.leave else 'wait'}", data)
        clients = scene.part(_Network).clients
        for _ in range(self.count):
            clients.append(client := scene.cleanup.enter_context(client_socket(scene)))
            with suppress(OSError):  # a server may turn such clients away
                client.connect(("127.0.0.1", scene.variables["port"]))
                client.sendall(data)
        while self.leave and clients:
            clients.pop().close()
