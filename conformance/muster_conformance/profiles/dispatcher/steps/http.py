"""The step that speaks HTTP to the port's routes."""

import json
import re
import socket
from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from typing import Any

import msgspec

from muster.core.legacy import ROUTE_PREFIX
from muster_conformance.errors import Mismatch
from muster_conformance.profiles.dispatcher.steps.limits import client_socket
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import Step, step
from muster_conformance.steps.base import refuse_beside
from muster_conformance.steps.polling import eventually
from muster_conformance.text import show_bytes, show_value


class _Answer(msgspec.Struct):
    """What `expect` sees."""

    status: int
    headers: dict[str, str]
    json: Any
    refused: bool


@step("dispatcher.http")
class Exchange(Step):
    """Sends a `request`, such as `GET /health`, under `prefix` to 127.0.0.1 at the port in the variable `port`. The
    body is `json`, or else `text`; a POST has `Content-Type: application/json`, unless `headers` has another or null.
    `expect` sees `status`, `headers` in lower case, `json` (null if the body is no JSON), and `refused`: whether the
    status is 400 or above, or `ok` is false. By default it asks for 200 and `ok: true`. A `remote` client is not on
    loopback, which needs `dispatcher.isolate`.
    """

    request: str
    prefix: str = ROUTE_PREFIX
    headers: dict[str, str | None] = {}
    json: Any = None
    text: str | None = None
    remote: bool = False
    expect: Any = msgspec.field(default_factory=lambda: {"status": 200, "json": {"ok": True}})

    def validate(self, given: Set[str]) -> None:
        super().validate(given)
        if not re.match(r"[A-Z]+ /|\$\{", self.request):
            raise ValueError(f"the request {self.request!r} is not a method and a path, such as GET /health")
        if self.json is not None and self.text is not None:
            refuse_beside(given, "json", "text")

    def expected_shape(self) -> Any:
        return _Answer

    def run(self, scene: Scene) -> None:
        method, path = scene.fill(self.request).split(" ", 1)
        usual = {"Content-Type": "application/json"} if method == "POST" else {}
        headers = {name: value for name, value in scene.fill(usual | self.headers).items() if value is not None}
        text = scene.folder.content(self.text or "")
        body = text if self.json is None else json.dumps(scene.fill(self.json)).encode()
        origin = "from an address that is not on loopback: " if self.remote else ""
        scene.transcript.note(f"{origin}{method} {self.prefix}{path} {show_value(headers)}", body or None)

        # The port calls the host before it answers, so callbacks are served while another thread waits.
        client, port = client_socket(scene, self.remote), scene.variables["port"]
        with ThreadPoolExecutor(1) as pool:
            exchange = pool.submit(_exchange, client, port, method, self.prefix + path, headers, body)
            eventually(scene, exchange.done)
        try:
            status, received, data = exchange.result()
        except (OSError, HTTPException) as error:
            raise Mismatch(f"{self.request}: expected an answer, got {error!r}") from None
        scene.transcript.note(f"HTTP {status} {show_bytes(data)}")

        answer = None
        with suppress(ValueError, RecursionError):
            answer = json.loads(data)
        refused = status >= 400 or (isinstance(answer, dict) and answer.get("ok") is False)
        scene.expect(self.expect, msgspec.structs.asdict(_Answer(status, received, answer, refused)), "answer")


def _exchange(
    client: socket.socket, port: int, method: str, path: str, headers: dict[str, str], body: bytes
) -> tuple[int, dict[str, str], bytes]:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.sock = client
        client.connect(("127.0.0.1", port))
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(BrokenPipeError, ConnectionResetError):  # a server may refuse a body before it has all come
            connection.request(method, path, body or None, headers)
        response = connection.getresponse()
        return response.status, {name.lower(): value for name, value in response.getheaders()}, response.read(1 << 24)
