"""What the dispatcher's cases cannot see of its routes."""

import asyncio
import json

import aiohttp
import jsonschema
import pytest

from muster.core import spec
from muster.core.dispatcher import api
from muster.core.dispatcher.messages import Answer, Target
from muster.core.dispatcher.settings import read_settings
from muster.core.legacy import TOKEN_HEADER
from muster.core.refusal import Refusal
from muster.runtime.dispatcher import connections, http
from muster.runtime.store import FileStore


@pytest.mark.parametrize(
    ("peer", "is_served"),
    [("127.0.0.1", True), ("::1", True), ("::ffff:127.0.0.1", True), ("192.0.2.1", False), (None, False)],
)
def test_with_no_token_only_loopback_is_served(peer, is_served):
    settings = read_settings({"workerBase": "/a"})
    if is_served:
        assert api.check_access("GET", {"host": "localhost"}, peer, settings, is_open=True) is None
    else:
        with pytest.raises(Refusal, match="this machine"):
            api.check_access("GET", {"host": "localhost"}, peer, settings, is_open=True)


def test_real_answers_fit_the_openapi_description_and_added_routes_are_guarded(run, dispatcher):
    document = json.loads((spec.FOLDER / "schema/dispatcher-openapi.json").read_text("utf-8"))
    added = api.Route("GET", "/mine", "", Target, Answer)
    app = http.application(dispatcher, {added: lambda _: asyncio.sleep(0, Answer())})
    bodies = {"/spawn": {"wid": "W1", "brief": "Count."}, "/preset": {"sessionId": "session-1", "agentPreset": "code"}}
    dispatcher.configure({"token": "t", "routePrefix": ""})

    def check(value, described):
        jsonschema.validate(value, document | described["content"]["application/json"]["schema"])

    async def scenario():
        async with http.listening(app) as port, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:
            for path, methods in document["paths"].items():
                [(method, operation)] = methods.items()
                body = bodies.get(path, {"wid": "W1"}) if method == "post" else None
                answer = await client.request(method, f"{path}?wid=W1", json=body, headers={TOKEN_HEADER: "t"})
                check(await answer.json(), operation["responses"][str(answer.status)])
                if body:
                    check(body, operation["requestBody"])
            refused = await client.get("/mine")
            check(await refused.json(), document["components"]["responses"]["Failure"])
            return refused.status, (await client.get("/mine", headers={TOKEN_HEADER: "t"})).status

    assert run(scenario()) == (401, 200)


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        (b"Content-Encoding: gzip\r\nContent-Length: 2\r\n\r\n{}", 400),
        (b"Transfer-Encoding: chunked\r\n\r\nnonsense\r\n", 400),
        (b"Content-Length: nonsense\r\n\r\n", 400),
        (b'Content-Length: 29\r\n\r\n{"wid":"W1","brief":"\\ud800"}', 400),
        (b'Content-Length: 27\r\n\r\n\xef\xbb\xbf{"wid":"W1","brief":"a"}', 200),
        (b"Transfer-Encoding: chunked\r\n\r\n100001\r\n" + b" " * 0x100001 + b"\r\n0\r\n\r\n", 413),
    ],
    ids=["bad-gzip", "bad-chunk", "bad-length", "lone-surrogate", "bom", "large-in-chunks"],
)
def test_an_odd_request_gets_a_status_and_logs_no_traceback(run, dispatcher, caplog, rest, status):
    async def scenario():
        async with http.listening(http.application(dispatcher, open_without_token=True)) as port:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"POST /celes-center/worker/spawn HTTP/1.1\r\nHost: localhost\r\n")
            writer.write(b"Content-Type: application/json\r\n" + rest)
            line = await reader.readline()
            writer.close()
            return int(line.split()[1])

    assert (run(scenario()), caplog.records) == (status, [])


def test_with_no_token_the_routes_are_closed_unless_that_is_asked_for(run, dispatcher):
    async def status(**options):
        app = http.application(dispatcher, **options)
        async with http.listening(app) as port, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:
            return (await client.post("/celes-center/worker/spawn", json={"wid": "W1", "brief": "Count."})).status

    assert (run(status()), FileStore(dispatcher.base.table).read().find("W1")) == (403, None)
    assert run(status(open_without_token=True)) == 200


def test_head_is_answered_as_get_is_and_a_401_names_the_header(run, dispatcher):
    dispatcher.configure({"token": "t", "routePrefix": ""})

    async def scenario():
        app = http.application(dispatcher)
        async with http.listening(app) as port, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:
            return await client.head("/health"), await client.head("/presets")

    health, refused = run(scenario())
    assert (health.status, refused.status) == (200, 401)
    assert TOKEN_HEADER in refused.headers["WWW-Authenticate"]


def test_a_silent_client_is_dropped_and_one_that_waits_for_its_answer_is_not(run, dispatcher, host, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 1)
    is_asked, may_answer = asyncio.Event(), asyncio.Event()

    async def presets():
        is_asked.set()
        await may_answer.wait()
        return []

    async def scenario():
        app = http.application(dispatcher, open_without_token=True)
        async with http.listening(app) as port, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:
            waiting = asyncio.ensure_future(client.get("/celes-center/worker/presets"))
            await is_asked.wait()
            silent, writer = await asyncio.open_connection("127.0.0.1", port)
            assert await silent.read() == b""
            writer.close()
            may_answer.set()
            return (await waiting).status

    host.presets = presets
    assert run(scenario()) == 200
