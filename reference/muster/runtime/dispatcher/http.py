"""The dispatcher's routes, on aiohttp."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from muster.core.dispatcher import api
from muster.core.dispatcher import messages as m
from muster.core.legacy import TOKEN_HEADER
from muster.core.refusal import Code, Refusal
from muster.runtime.dispatcher.connections import Connections
from muster.runtime.dispatcher.dispatcher import Dispatcher

Handler = Callable[[Any], Awaitable[m.Answer]]
"""Gets the arguments of its route's `takes`, checked. It gives an answer, or raises `Refusal`."""

RequestHandler = Callable[[Any, web.Request], Awaitable[m.Answer | web.StreamResponse]]
"""Gets the request too, and so can tell who is asking, or stream its response."""

_CONNECTIONS = web.AppKey("connections", Connections)


def application(
    dispatcher: Dispatcher,
    more: Mapping[api.Route, Handler] | None = None,
    *,
    open_without_token: bool = False,
    with_request: Mapping[api.Route, RequestHandler] | None = None,
    admits: Callable[[str], bool] = lambda _: False,
) -> web.Application:
    """Makes the routes of DSP-46. While no token is set they are closed, unless `open_without_token` is true.

    `more` and `with_request` add routes, or replace them. They get the same prefix, guards and failures as the six.
    `admits` tells whether a secret other than the one in the settings is good.
    """
    connections = Connections()
    plain: dict[api.Route, Handler] = {
        api.HEALTH: _health,
        api.SPAWN: dispatcher.spawn,
        api.USAGE: dispatcher.usage,
        api.ARCHIVE: dispatcher.archive,
        api.PRESETS: lambda _: dispatcher.presets(),
        api.PRESET: dispatcher.select_preset,
        **(more or {}),
    }
    handlers = {route: _without_request(handler) for route, handler in plain.items()} | dict(with_request or {})

    # aiohttp's router is fixed at start-up, and routePrefix is not. So one handler does the routing.
    async def serve(request: web.Request) -> web.StreamResponse:
        settings = dispatcher.settings
        if admits(secret := request.headers.get(TOKEN_HEADER, "")):
            settings = msgspec.structs.replace(settings, token=secret)
        prefix = settings.route_prefix.rstrip("/")
        routes = {route.method: route for route in handlers if prefix + route.path == request.path}
        if "GET" in routes:
            routes["HEAD"] = routes["GET"]
        try:
            if not any(route.is_public for route in routes.values()):
                api.check_access(request.method, request.headers, request.remote, settings, open_without_token)
            if not routes:
                raise Refusal(Code.NOT_FOUND, f"{request.path[:200]} is no route")
            if (route := routes.get(request.method)) is None:
                raise Refusal(Code.BAD_METHOD, f"{request.path[:200]} takes {' or '.join(routes)}")
            given = await _body(request) if route.method == "POST" else dict(request.query)
            with nullcontext() if route.is_public else connections.serving(request.transport):
                answer = await handlers[route](m.read_arguments(given, route.takes), request)
            return _json(200, answer) if isinstance(answer, m.Answer) else answer
        except Refusal as refusal:
            response = _json(api.status_of(refusal.code), m.failure(refusal))
            if refusal.code == Code.BAD_METHOD:
                response.headers["Allow"] = ", ".join(routes)
            if refusal.code == Code.BAD_TOKEN:
                response.headers["WWW-Authenticate"] = f'Token header="{TOKEN_HEADER}"'
            return response

    app = web.Application(client_max_size=api.MAX_BODY_BYTES)
    app[_CONNECTIONS] = connections
    app.router.add_route("*", r"/{path:[\s\S]*}", serve)
    return app


@asynccontextmanager
async def listening(app: web.Application, port: int = 0, host: str = "127.0.0.1") -> AsyncIterator[int]:
    """Serves `app`, and gives the port. With port 0 the system picks one. The default host is DSP-68's."""
    # aiohttp logs a traceback for each malformed request, which is the client's trouble and not ours.
    logger = logging.getLogger(__name__)
    logger.addFilter(_is_our_fault)
    runner = web.AppRunner(app, access_log=None, logger=logger, shutdown_timeout=1)
    await runner.setup()
    assert runner.server
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.create_server(address, family=family, backlog=socket.SOMAXCONN) as listener:
            accepting = asyncio.create_task(app.get(_CONNECTIONS, Connections()).accept(listener, runner.server))
            try:
                yield listener.getsockname()[1]
            finally:
                accepting.cancel()
                await asyncio.wait([accepting])
    finally:
        await asyncio.shield(runner.cleanup())


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError))


def _without_request(handler: Handler) -> RequestHandler:
    return lambda arguments, _: handler(arguments)


async def _health(_: m.Arguments) -> m.Answer:
    return m.Answer()


async def _body(request: web.Request) -> Any:
    try:
        return msgspec.json.decode((await request.read()).decode("utf-8-sig"))
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(Code.TOO_LARGE, f"a body may have {api.MAX_BODY_BYTES:,} bytes at most") from None
    except (ValueError, RecursionError, web.RequestPayloadError, ConnectionError) as error:
        raise Refusal(Code.BAD_INPUT, f"the body is not JSON in UTF-8: {error}") from None


def _json(status: int, answer: m.Answer) -> web.Response:
    return web.Response(status=status, body=msgspec.json.encode(answer), content_type="application/json")
