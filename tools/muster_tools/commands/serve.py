"""`muster serve`"""

import asyncio
import json
import os
import secrets
import shlex
import shutil
import signal
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from muster.core.dispatcher.api import TOKEN_HEADER
from muster.core.registry.diagnosis import foreign_format
from muster.runtime.server import access
from muster.runtime.store import FileStore
from muster_conformance.errors import SuiteError
from muster_tools import options

if TYPE_CHECKING:
    from muster.runtime.server.server import Server


@click.command()
@click.option("--base", required=True, type=options.OutputFolder(), help="The folder for the table, reports and logs.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="The port on 127.0.0.1. [default: a free one]"
)
@click.option("--frames", is_flag=True, help="WORKER speaks the supervisor's protocol itself.")
@click.option(
    "--max-workers",
    type=click.IntRange(1),
    default=128,
    show_default=True,
    metavar="N",
    help="The cap on live workers.",
)
@click.option(
    "--turn-timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Fail a turn that takes longer."
)
@click.option(
    "--preset",
    "presets",
    multiple=True,
    default=["standard", "cordis", "minimal", "code"],
    show_default=True,
    metavar="NAME",
    help="A preset that spawns may name; the first is the default. Repeatable.",
)
@click.argument("worker", nargs=-1, metavar="[-- WORKER...]")
def command(
    base: Path,
    port: int,
    frames: bool,
    max_workers: int,
    turn_timeout: float | None,
    presets: tuple[str, ...],
    worker: tuple[str, ...],
) -> None:
    """Run workers behind the dispatcher's HTTP API.

    WORKER gets each turn's text on stdin. Its stdout is the reply, and its exit status the outcome. With none, a
    demonstration worker runs.
    """
    from muster.runtime.server.seat import Program
    from muster.runtime.server.server import Server

    base = base.resolve()
    base.mkdir(0o700, parents=True, exist_ok=True)
    (base / "results").mkdir(exist_ok=True)
    if foreign := foreign_format(FileStore(base / "registry.tsv").read()):
        raise SuiteError(f"{base / 'registry.tsv'}: {foreign}")
    token, token_in_shell = _token(base)
    if worker:
        found = shutil.which(worker[0])
        if not found:
            click.echo(f"muster: there is no command {worker[0]!r}, so every worker will fail until there is", err=True)
        elif os.sep in worker[0]:  # a worker with a workspace starts in another folder
            worker = os.path.abspath(found), *worker[1:]
    server = Server(base, token, Program(worker, frames, turn_timeout), presets, max_workers)
    asyncio.run(_serve(server, port, base, token_in_shell))


def _token(base: Path) -> tuple[str, str]:
    """The token, and how a shell gets at it without our printing it."""
    if given := access.given_token():
        return given, f"${access.TOKEN_VARIABLE}"
    access.ensure_token(base)
    return access.stored_token(base), f"$(cat {shlex.quote(str(base / access.TOKEN_FILE))})"


async def _serve(server: "Server", port: int, base: Path, token_in_shell: str) -> None:
    asked_to_stop = asyncio.Event()

    def stop() -> None:
        if asked_to_stop.is_set():
            server.host.kill()  # asked twice, so no worker is waited for
        asked_to_stop.set()

    for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if ending != signal.SIGHUP or signal.getsignal(ending) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(ending, stop)

    async with AsyncExitStack() as stack:
        try:
            url = await stack.enter_async_context(server.running(port))
        except OSError as error:
            if error.filename:
                raise
            raise SuiteError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
        order = json.dumps({"wid": f"hello{secrets.token_hex(2)}", "brief": "Say hello to the muster."})
        headers = f'-H "{TOKEN_HEADER}: {token_in_shell}" -H "content-type: application/json"'
        click.echo(
            f"Serving {base} at {url}\n"
            f"Spawn a worker:\n"
            f"  curl {headers} -d '{order}' {url}/spawn\n"
            f"Read its receipt:\n"
            f"  muster workers --base {shlex.quote(str(base))} receipts"
        )
        await asked_to_stop.wait()
