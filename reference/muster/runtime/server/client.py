"""Asks the servers that run on a folder, as their operator or as one of their workers. Every call blocks."""

import os
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import urlencode, urlsplit

import msgspec

from muster.core.dispatcher import messages as m
from muster.core.dispatcher.api import MAX_BODY_BYTES, Route
from muster.core.legacy import TOKEN_HEADER
from muster.core.refusal import Code, Refusal
from muster.core.registry.ownership import owner_of
from muster.core.server import merging, routes, tools
from muster.core.server import messages as s
from muster.core.server.events import Event
from muster.runtime.server import access, identity, records
from muster.runtime.store import FileStore

A = TypeVar("A", bound=m.Answer)

HOLD_SECONDS = 10
"""How long one request waits for news. A longer wait is several, so that it can show that it is alive."""

_ANSWER_SECONDS = 60
_PAUSE_SECONDS = 0.1
_START_SECONDS = 3


class NoServer(OSError):
    """No server runs on the folder, or the one that was asked did not answer."""


class Client:
    """In a worker of this folder it acts as that worker, and elsewhere as the operator.

    It looks for the servers at each call, so it outlasts a restart. A call raises `Refusal` or `OSError`.
    """

    def __init__(self, base: str | Path, token: str | None = None) -> None:
        self.base = Path(base)
        self.worker = identity.identity_on(self.base)
        self._given_token = token or access.given_token(os.environ.copy())
        self._is_unnamed_worker = not (self.worker or self._given_token) and identity.descends_from_a_server(self.base)

    describe = staticmethod(tools.describe)

    # Tools

    def call(self, name: str, arguments: Any) -> dict[str, Any]:
        """Runs a tool on an agent's JSON. A failure is an answer too, with `ok` false."""
        steps = self.call_in_steps(name, arguments)
        while isinstance(step := next(steps), s.Progress):
            pass
        return cast(dict[str, Any], msgspec.to_builtins(step))

    def call_in_steps(self, name: str, arguments: Any) -> Iterator[m.Answer]:
        """Yields the `Progress` of a wait as it goes, and then the answer. To give up, leave off."""
        try:
            tool = tools.tool_named(name)
            wanted = tool.read(arguments)
            if isinstance(wanted, s.Wait):
                yield from self.wait(wanted.wids, wanted.timeout_seconds)
            else:
                yield self._run(tool, wanted)
        except (Refusal, OSError) as error:
            yield failure(error)

    def _run(self, tool: tools.Tool, wanted: m.Arguments) -> m.Answer:
        match wanted:
            case s.SpawnWorker(workspace=str(workspace)):  # the server's own folder may be another than ours
                wanted = msgspec.structs.replace(wanted, workspace=os.path.abspath(os.path.expanduser(workspace)))
            case s.AnyWorker():
                return self.status(wanted.wid)
            case s.ListWorkers():
                return merging.worker_lists(self.ask_all(tool.route, wanted, s.WorkerList), wanted)
        about = next(filter(None, (getattr(wanted, name, None) for name in ("session_id", "target", "wid"))), None)
        return self.ask(tool.route, wanted, tool.gives, self.url_for(getattr(wanted, "report_to", None) or about))

    def status(self, wid: str | None) -> s.Status:
        if wid:
            return self.ask(tools.WORKER_STATUS.route, s.AnyWorker(wid), s.Status, self.url_for(wid))
        return merging.statuses(self.ask_all(tools.WORKER_STATUS.route, s.AnyWorker(), s.Status))

    def wait(self, wids: Sequence[str], seconds: float) -> Iterator[s.Progress | s.Waited]:
        """Waits until these workers have finished, or the time is up. Yields each piece of news, then the result."""
        wids, deadline = list(dict.fromkeys(wids)), time.monotonic() + seconds
        while True:
            # The first look at every server refuses an unknown wid before any wait.
            looks = [self.ask(routes.WATCH, s.Watch(batch), s.Progress, url) for url, batch in self._batches(wids)]
            unfinished = [wid for look in looks for wid in look.unfinished]
            plans = [plan for look in looks for plan in look.approvals]
            yield s.Progress(unfinished=unfinished, approvals=plans)
            while unfinished and (left := deadline - time.monotonic()) > 0:
                url, batch = self._batches(unfinished)[0]
                watch = s.Watch(batch, [plan.approval_id for plan in plans], min(left, HOLD_SECONDS))
                try:
                    news = self.ask(routes.WATCH, watch, s.Progress, url)
                except m.Failed as failed:
                    _pause_if_for_now(failed)
                    continue
                finished, plans = set(batch) - set(news.unfinished), news.approvals
                unfinished = [wid for wid in unfinished if wid not in finished]
                yield s.Progress(unfinished=unfinished, approvals=plans)
            route = tools.WAIT_FOR_WORKERS.route
            answers = [self.ask(route, s.Wait(batch, 0), s.Waited, url) for url, batch in self._batches(wids)]
            waited = merging.waits(answers, wids)
            if not waited.unfinished or time.monotonic() >= deadline:
                yield waited
                return
            time.sleep(_PAUSE_SECONDS)  # one has been given another turn meanwhile

    def _batches(self, wids: Sequence[str]) -> list[tuple[str, list[str]]]:
        """Groups wids by the server that has them, and by as many as one request takes."""
        groups: dict[str, list[str]] = {}
        for wid, url in zip(wids, self._urls_for(wids), strict=True):
            groups.setdefault(url, []).append(wid)
        return [
            (url, all[at : at + s.MAX_WIDS]) for url, all in groups.items() for at in range(0, len(all), s.MAX_WIDS)
        ]

    # Routes

    def ask(self, route: Route, arguments: m.Arguments, gives: type[A], url: str | None = None) -> A:
        """Makes one request, by default of the server that has the worker which it names."""
        with self._request(route, arguments, url or self.url_for(getattr(arguments, "wid", None))) as response:
            return msgspec.json.decode(response.read(), type=gives)

    def ask_all(self, route: Route, arguments: m.Arguments, gives: type[A]) -> list[A]:
        urls = [self.url_for(None)] if self.worker else self._servers().values()
        return [self.ask(route, arguments, gives, url) for url in urls]

    def ask_until_served(self, route: Route, arguments: m.Arguments, gives: type[A], url: str | None = None) -> A:
        """Repeats a request that waits at the server, for as long as it is refused only for now."""
        while True:
            try:
                return self.ask(route, arguments, gives, url)
            except m.Failed as failed:
                _pause_if_for_now(failed)

    def events(self, after: int, wid: str | None) -> Iterator[Event]:
        """Yields the feed's events past an id, and then each as it comes, for as long as a server runs."""
        while True:
            try:
                with self._request(routes.EVENTS, s.EventsFrom(wid, str(after)), self.url_for(wid)) as response:
                    for line in _lines_until_cut_off(response):
                        if line.startswith(b"data:"):
                            yield (event := msgspec.json.decode(line[5:], type=Event))
                            after = event.id
            except m.Failed as failed:
                _pause_if_for_now(failed)

    @contextmanager
    def _request(self, route: Route, arguments: m.Arguments, url: str) -> Iterator[HTTPResponse]:
        """Speaks to the address itself, so that the token never goes to a proxy."""
        address, body = urlsplit(url), _encoded(arguments)
        path, headers = address.path + route.path, {TOKEN_HEADER: self._token(), "content-type": "application/json"}
        try:
            with closing(HTTPConnection("127.0.0.1", address.port, timeout=_ANSWER_SECONDS)) as connection:
                if route.method == "GET":
                    query = {name: value for name, value in msgspec.json.decode(body).items() if value is not None}
                    connection.request("GET", f"{path}?{urlencode(query)}", headers=headers)
                else:
                    connection.request("POST", path, body, headers)
                with connection.getresponse() as response:
                    if response.status != 200:
                        refused = msgspec.json.decode(response.read(), type=m.Failure)
                        raise m.Failed(refused.step, Code(refused.code), refused.detail or refused.error)
                    yield response
        except (OSError, HTTPException, ValueError) as error:
            self._servers()  # if it has ended, that says more
            raise NoServer(f"the server at {address.netloc} did not answer: {error}") from None

    # Servers

    def await_server(self, seconds: float = _START_SECONDS) -> None:
        """Gives a server that has only just been started the time to come up. There is nobody yet to tell of that."""
        deadline = time.monotonic() + seconds
        while not access.live_servers(self.base) and (time.monotonic() < deadline or access.is_starting(self.base)):
            time.sleep(_PAUSE_SECONDS / 5)

    def url_for(self, target: str | None) -> str:
        """Gives the address of the server that has this wid or session, or else of any."""
        return self._urls_for([target or ""])[0]

    def _urls_for(self, targets: Sequence[str]) -> list[str]:
        servers, owners = self._servers(), {}
        if self.worker:  # only its own server knows its token
            targets = [self.worker.wid] * len(targets)
        if len(servers) > 1:
            table = FileStore(self.base / "registry.tsv").read()
            for row in table.rows if len(set(targets)) > 1 else table.rows_mentioning(targets[0] or "\n"):
                if owner := owner_of(row):
                    owners[row.wid] = owners[row.get("sess") or row.wid] = owner.pid
        return [servers.get(owners.get(target, 0)) or next(iter(servers.values())) for target in targets]

    def _servers(self) -> dict[int, str]:
        """Gives addresses by pid. A server in this very process comes first, and so gets our spawns."""
        self.await_server(0)
        if servers := access.live_servers(self.base):
            return dict(sorted(servers.items(), key=lambda server: server[0] != os.getpid()))
        start = f"muster serve --base {shlex.quote(str(self.base))} -- WORKER"
        raise NoServer(f"no server is running on {self.base}; start one with `{start}`")

    def _token(self) -> str:
        if self._is_unnamed_worker:
            names = "MUSTER_BASE, MUSTER_WID and MUSTER_SESSION"
            raise Refusal(Code.FORBIDDEN, f"this runs inside a worker, but cannot tell which; pass on its {names}")
        if self.worker is None:
            return self._given_token or access.stored_token(self.base)
        folder = records.session_folder(self.base, self.worker.session)
        if not (folder and (folder / access.TOKEN_FILE).exists()):
            raise Refusal(
                Code.BAD_TOKEN, f"this is the worker {self.worker.wid}, whose token is no longer in its folder"
            )
        return access.stored_token(folder)


def failure(error: Refusal | OSError) -> m.Failure:
    return m.failure(error if isinstance(error, Refusal) else m.Failed("connect", Code.HOST_FAILED, str(error)))


def _encoded(arguments: m.Arguments) -> bytes:
    try:
        body = msgspec.json.encode(arguments)
    except UnicodeError:
        raise Refusal(Code.BAD_INPUT, "an argument is not valid Unicode text; give it in UTF-8") from None
    if len(body) > MAX_BODY_BYTES:
        raise Refusal(Code.TOO_LARGE, "a request may have 1 MiB at most; put the text in a file, and give its path")
    return body


def _pause_if_for_now(failed: m.Failed) -> None:
    if failed.step != routes.TRY_AGAIN:
        raise failed
    time.sleep(_PAUSE_SECONDS)


def _lines_until_cut_off(response: HTTPResponse) -> Iterator[bytes]:
    """A server cuts off a reader that has stalled, perhaps in the middle of a line."""
    with suppress(ConnectionError, HTTPException):
        yield from (line for line in response if line.endswith(b"\n"))
