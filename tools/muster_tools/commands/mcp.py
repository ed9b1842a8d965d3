"""`muster mcp`"""

import asyncio
import os
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import Any

import click
from click.core import ParameterSource

from muster.runtime.server import access
from muster.runtime.server.client import Client, NoServer
from muster.runtime.server.identity import identities
from muster_tools import serving


@click.command(params=[serving.base_option(), *serving.OPTIONS])
@click.pass_context
def command(ctx: click.Context, /, base: Path | None, **options: Any) -> None:
    """Give an agent the tools to spawn and await workers, over MCP on stdin and stdout.

    It joins the server that runs on the folder. Given a WORKER, it runs a server of its own, with the options of
    `muster serve`, until its client leaves. Inside a worker, it joins that worker's server, and acts as that worker.
    """
    if not (folder := base or next((worker.base for worker in identities()), None)):
        raise click.UsageError("name the server's folder with --base DIR, or in MUSTER_BASE")
    client = Client(Path(os.path.expanduser(folder)).resolve())  # a host's settings pass through no shell
    given = [name for name in options if ctx.get_parameter_source(name) == ParameterSource.COMMANDLINE]
    if options["worker"] and not client.worker:
        _serve_and_answer(client, options)
    elif not options["worker"] and set(given) - {"worker"}:
        raise click.UsageError("a server's options need a WORKER after `--`; a running server keeps its own.")
    else:
        _join(client)


def _join(client: Client) -> None:
    """Answers even while no server runs, since a host shows a tool's error to its user, and starts us only once."""
    had_server = True
    try:
        client.url_for(None)
    except NoServer as missing:
        had_server = False
        click.echo(f"muster: {missing}, or give `muster mcp` the WORKER", err=True)
    _answer_in_a_thread(client).result()
    if not (had_server or access.live_servers(client.base)):
        raise click.exceptions.Exit(2)


def _serve_and_answer(client: Client, options: dict[str, Any]) -> None:
    async def lifetime(url: str, asked_to_stop: asyncio.Event) -> None:
        answering = asyncio.wrap_future(_answer_in_a_thread(client))
        answering.add_done_callback(lambda _: asked_to_stop.set())
        await asked_to_stop.wait()
        if answering.done():
            answering.result()

    serving.run_server(client.base, lifetime, **options)


def _answer_in_a_thread(client: Client) -> Future[None]:
    """A read of stdin cannot be interrupted, so it is done where a signal need not wait for it."""
    from muster_tools import mcp_tools

    done: Future[None] = Future()
    done.set_running_or_notify_cancel()

    def answer() -> None:
        try:
            mcp_tools.answer_on_stdio(client)
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    Thread(target=answer, daemon=True).start()
    return done
