"""Binds each of `muster.core.server.routes` to what answers it, and tells that who is asking."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

from muster.core.dispatcher import api
from muster.core.dispatcher import messages as m
from muster.core.legacy import TOKEN_HEADER
from muster.core.refusal import Code, Refusal
from muster.core.server import messages as s
from muster.core.server import routes, tools
from muster.runtime.dispatcher import Dispatcher
from muster.runtime.dispatcher.http import RequestHandler, application
from muster.runtime.server.callers import Caller, Waits
from muster.runtime.server.feed import read_events
from muster.runtime.server.host import ProcessHost
from muster.runtime.server.reading import Reading
from muster.runtime.server.reports import Reports
from muster.runtime.server.roster import Roster
from muster.runtime.server.spawning import Spawning
from muster.runtime.server.steering import Steering
from muster.runtime.server.waiting import Waiting

Operation = Callable[[Any, Caller], Awaitable[m.Answer]]

_KEEP_ALIVE_SECONDS = 15
# A reader that takes nothing for this long is cut off. It can come back for the rest, by the id of its last event.
_STALL_SECONDS = 30


class Router:
    def __init__(self, dispatcher: Dispatcher, host: ProcessHost, reports: Reports, max_depth: int) -> None:
        self._dispatcher, self._host = dispatcher, host
        self.waits = waits = Waits(host.news)
        self._reading = reading = Reading(dispatcher, host, waits)
        spawning = Spawning(dispatcher, host, reports, waits, max_depth)
        steering = Steering(dispatcher, host, reports, waits)
        roster = Roster(dispatcher, host)
        waiting = Waiting(dispatcher, host, roster, waits)
        self._operations: dict[api.Route, Operation] = {
            api.USAGE: reading.usage,
            api.ARCHIVE: steering.archive,
            api.PRESET: steering.select_preset,
            routes.SPAWN: spawning.spawn,
            routes.RETRY: spawning.retry,
            routes.WORKERS: roster.workers,
            routes.WATCH: waiting.watch,
            routes.REPORT: reading.report,
            routes.RECEIPTS: reading.receipts,
            routes.OUTPUT: reading.output,
            routes.MESSAGE: steering.message,
            routes.APPROVE: steering.approve,
            routes.REJECT: steering.reject,
            routes.CANCEL: steering.stop,
            routes.DELETE: steering.delete,
            tools.SPAWN_WORKER.route: spawning.spawn_or_queue,
            tools.WAIT_FOR_WORKERS.route: waiting.wait,
            tools.SESSION_SEND_MESSAGE.route: steering.send_or_queue,
            tools.WORKER_STATUS.route: roster.status,
            tools.LIST_WORKERS.route: roster.list_workers,
            tools.REPORT_USAGE.route: reading.usage,
            tools.STOP_WORKER.route: steering.stop,
            tools.DELETE_WORKER.route: steering.delete_known,
        }

    def application(self) -> web.Application:
        handlers = {route: self._handler(operation) for route, operation in self._operations.items()}
        return application(
            self._dispatcher,
            with_request={**handlers, routes.EVENTS: self._events},
            admits=lambda token: self._host.holder_of(token) is not None,
        )

    def _handler(self, operation: Operation) -> RequestHandler:
        async def handle(arguments: Any, request: web.Request) -> m.Answer:
            try:
                return await operation(arguments, self._caller(request))
            except (OSError, UnicodeError) as error:
                raise Refusal(Code.DISK_FAILED, f"a file of the server's cannot be read: {error}") from None

        return handle

    def _caller(self, request: web.Request) -> Caller:
        token = request.headers.get(TOKEN_HEADER, "")
        session = self._host.holder_of(token)
        # A worker that has ended while its request arrived must not pass for the operator.
        if session is None and token != self._dispatcher.settings.token:
            raise Refusal(Code.BAD_TOKEN, "the worker whose token this is has ended")
        return Caller(session, lambda: request.transport is None or request.transport.is_closing())

    async def _events(self, wanted: s.EventsFrom, request: web.Request) -> web.StreamResponse:
        caller = self._caller(request)
        after = m.read_arguments({"after": request.headers.get("Last-Event-ID") or wanted.after}, s.EventsFrom).after
        await self._reading.require_worker(wanted.wid)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-store"})
        response.force_close()
        with self.waits.holding(), suppress(Refusal, OSError):
            await response.prepare(request)
            try:
                await self._stream(response, caller, int(after), wanted.wid)
            except TimeoutError:
                if request.transport:
                    request.transport.abort()
        return response

    async def _stream(self, response: web.StreamResponse, caller: Caller, after: int, wid: str | None) -> None:
        loop = asyncio.get_running_loop()
        last_write = loop.time()
        while not self.waits.is_closed:
            events, end = read_events(self._dispatcher.base.path, after, wid)
            if events or loop.time() - last_write > _KEEP_ALIVE_SECONDS:
                data = b"".join(b"id: %d\ndata: %s\n\n" % (event.id, msgspec.json.encode(event)) for event in events)
                async with asyncio.timeout(_STALL_SECONDS):
                    await response.write(data or b":\n\n")
                last_write = loop.time()
            if end == after:
                await self.waits.next_news(caller, _KEEP_ALIVE_SECONDS)
            else:
                await asyncio.sleep(0)  # a long feed is read a page at a time, between the workers' business
            after = end
