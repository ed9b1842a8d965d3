"""`muster serve`"""

import asyncio
import json
import os
import secrets
import shlex
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path
from queue import Full, Queue
from threading import Thread
from typing import TYPE_CHECKING

import click

from muster.core.legacy import TOKEN_HEADER
from muster.core.registry.diagnosis import foreign_format
from muster.runtime.logs import one_line
from muster.runtime.server import access
from muster.runtime.store import FileStore
from muster_conformance.errors import SuiteError
from muster_conformance.text import visible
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
    "--turn-timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Fail a turn that takes longer, not counting waits for approval.",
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
    from muster.runtime.server.server import Server
    from muster.runtime.server.session import Program

    base = base.resolve()
    if foreign := foreign_format(FileStore(base / "registry.tsv").read()):
        raise SuiteError(f"{base / 'registry.tsv'}: {foreign}")
    token = access.given_token()
    token_in_shell = f"${access.TOKEN_VARIABLE}" if token else f"$(cat {shlex.quote(str(base / access.TOKEN_FILE))})"
    if worker:
        found = shutil.which(worker[0])
        if not found:
            click.echo(f"muster: there is no command {worker[0]!r}, so every worker will fail until there is", err=True)
        elif os.sep in worker[0]:  # a worker with a workspace starts in another folder
            worker = os.path.abspath(found), *worker[1:]
    with _telling_stderr() as tell:
        server = Server(base, token, Program(worker, frames, turn_timeout), presets, max_workers, tell)
        asyncio.run(_serve(server, port, base, token_in_shell, tell))
    if unfinished := server.unfinished():
        raise SuiteError("; ".join(unfinished))


@contextmanager
def _telling_stderr() -> Iterator[Callable[[str], None]]:
    """Gives a function that prints a line from a thread, so that a stderr which nobody reads holds up no worker."""
    lines: Queue[str | None] = Queue(maxsize=1000)

    def tell(line: str | None) -> None:
        with suppress(Full):  # alerts.log has them all
            lines.put_nowait(line)

    def print_lines() -> None:
        for line in iter(lines.get, None):
            with suppress(OSError):
                os.write(2, f"muster: {visible(one_line(line))}\n".encode())

    printer = Thread(target=print_lines, daemon=True)
    printer.start()
    try:
        yield tell
    finally:
        tell(None)
        printer.join(timeout=1)


async def _serve(server: "Server", port: int, base: Path, token_in_shell: str, tell: Callable[[str], None]) -> None:
    asked_to_stop = asyncio.Event()

    def stop() -> None:
        if asked_to_stop.is_set():
            server.hurry()
        else:
            tell("stopping the workers and saving their verdicts; another signal kills them at once")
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
        # Other users can read a program's arguments. `printf` is built into the shell, so it is no program.
        print_header = f"printf '{TOKEN_HEADER}: %s\\n' \"{token_in_shell}\""
        curl = f"curl --noproxy '*' -H @- -H 'content-type: application/json' -d '{order}' {url}/spawn"
        click.echo(
            f"Serving {base} at {url}\n"
            f"Spawn a worker:\n"
            f"  {print_header} | {curl}\n"
            f"Read its receipt:\n"
            f"  muster workers --base {shlex.quote(str(base))} receipts"
        )
        await asked_to_stop.wait()
