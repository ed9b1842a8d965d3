"""`muster workers`"""

import json
import sys
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import click

from muster.core.dispatcher.api import Route
from muster.core.legacy import TOKEN_HEADER
from muster.core.refusal import Code, Refusal
from muster.core.registry.ownership import owner_of
from muster.runtime.server import access, routes
from muster.runtime.server.receipts import read_receipts
from muster.runtime.store import FileStore
from muster_conformance.errors import SuiteError
from muster_conformance.text import visible

_FOLLOW_SECONDS = 0.2


class Servers:
    """The servers that run on one folder. Each worker is in the hands of one of them."""

    def __init__(self, base: Path) -> None:
        self._base, self.urls = base, access.live_servers(base)
        if not self.urls:
            raise SuiteError(f"no server is running on {base}; start one with `muster serve --base {base}`")
        self._token = access.given_token() or access.stored_token(base)

    def url_for(self, wid: str | None) -> str:
        row = FileStore(self._base / "registry.tsv").read().find(wid) if wid else None
        owner = owner_of(row) if row else None
        return self.urls.get(owner.pid if owner else 0) or next(iter(self.urls.values()))

    def ask(self, route: Route, url: str | None = None, **given: str | None) -> dict[str, Any]:
        arguments = {name: value for name, value in given.items() if value is not None}
        address = urlsplit(url or self.url_for(arguments.get("wid")))
        path, body = address.path + route.path, json.dumps(arguments)
        headers = {TOKEN_HEADER: self._token, "content-type": "application/json"}
        try:
            with closing(HTTPConnection("127.0.0.1", address.port, timeout=60)) as connection:
                if route.method == "GET":
                    connection.request("GET", f"{path}?{urlencode(arguments)}", headers=headers)
                else:
                    connection.request("POST", path, body, headers)
                answer: dict[str, Any] = json.load(connection.getresponse())
        except (OSError, HTTPException, ValueError) as error:
            raise SuiteError(f"the server at {address.netloc} did not answer: {error}") from None
        if not answer["ok"]:
            raise Refusal(Code(answer["code"]), visible(answer["error"]))
        return answer


def _remember_base(ctx: click.Context, param: click.Parameter, base: Path | None) -> None:
    ctx.obj = base or ctx.obj


def _base_option(**settings: Any) -> click.Option:
    kind, about = click.Path(file_okay=False, path_type=Path), "The folder of `muster serve`."
    return click.Option(["--base"], type=kind, callback=_remember_base, expose_value=False, help=about, **settings)


class _Subcommand(click.Command):
    """Takes --base after its name, too."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params.append(_base_option())


@click.group(params=[_base_option(envvar="MUSTER_BASE", show_envvar=True)])
def command() -> None:
    """Look after the workers of a running server."""


command.command_class = _Subcommand


def _base() -> Path:
    base: Path | None = click.get_current_context().obj
    if base is None:
        raise click.UsageError("name the server's folder with --base DIR, or in MUSTER_BASE")
    return base


def _servers() -> Servers:
    return Servers(_base())


@command.command("list")
@click.option("--archived", is_flag=True, help="List archived workers too.")
def list_workers(archived: bool) -> None:
    """List the workers, newest first, and the plans that wait for approval."""
    servers = _servers()
    answers = [servers.ask(routes.WORKERS, url, archived=json.dumps(archived)) for url in servers.urls.values()]
    for worker in answers[0]["workers"]:
        click.echo(visible(f"{worker['status']:<12}  {worker['startedAt']}  {worker['title']}"))
    for waiting in (waiting for answer in answers for waiting in answer["approvals"]):
        click.echo(visible(f"{waiting['wid']} waits for approval {waiting['approvalId']}: {waiting['plan']}"))


@command.command()
@click.argument("wid", required=False)
def receipts(wid: str | None) -> None:
    """Print the receipts, oldest first, or that of one worker. No server need be running."""
    if not (base := _base()).is_dir():
        raise SuiteError(f"{base}: there is no such folder")
    for line in read_receipts(base, wid):
        click.echo(visible(line))


@command.command()
@click.argument("wid")
@click.argument("text")
def send(wid: str, text: str) -> None:
    """Give a worker one more turn. `follow` shows its reply."""
    _servers().ask(routes.MESSAGE, wid=wid, text=text)


@command.command()
@click.argument("wid")
@click.argument("approval")
def approve(wid: str, approval: str) -> None:
    """Approve a plan, by the id that `list` shows."""
    _servers().ask(routes.APPROVE, wid=wid, approvalId=approval)


@command.command()
@click.argument("wid")
@click.argument("approval")
@click.argument("feedback", required=False)
def reject(wid: str, approval: str, feedback: str | None) -> None:
    """Reject a plan. The worker gets the feedback, and goes on."""
    _servers().ask(routes.REJECT, wid=wid, approvalId=approval, feedback=feedback)


@command.command()
@click.argument("wid")
def cancel(wid: str) -> None:
    """Stop a worker, with all that it started, and drop its queued turns. If its task is cut short, it has failed."""
    answer = _servers().ask(routes.CANCEL, wid=wid)
    click.echo(f"the turn ended: {answer['outcome']}")
    if answer["dropped"]:
        click.echo(f"queued turns dropped: {answer['dropped']}")


@command.command()
@click.argument("wid")
def delete(wid: str) -> None:
    """End a worker, and remove its session and log. Its report stays, and its wid stays taken."""
    _servers().ask(routes.DELETE, wid=wid)


@command.command()
@click.argument("wid")
def follow(wid: str) -> None:
    """Print a worker's output until it has no turn left. Ctrl-C closes the view, and nothing else."""
    servers, offset, is_busy = _servers(), 0, True
    url = servers.url_for(wid)
    while is_busy:
        output = servers.ask(routes.OUTPUT, url, wid=wid, offset=str(offset))
        offset, is_busy = output["offset"], output["busy"]
        sys.stdout.write("\n".join(visible(line.expandtabs()) for line in output["text"].split("\n")))
        sys.stdout.flush()
        if is_busy and not output["text"]:
            time.sleep(_FOLLOW_SECONDS)
