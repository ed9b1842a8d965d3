"""What `muster serve` and `muster mcp` share: a server's options, and its life in this process."""

import asyncio
import os
import shutil
import signal
import sysconfig
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Full, Queue
from threading import Thread
from typing import TYPE_CHECKING, Any

import click

from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.text import is_word, well_formed
from muster.core.server.delegation import DEFAULT_MAX_DEPTH
from muster.runtime.logs import one_line
from muster.runtime.server import access, folder
from muster.runtime.store import FileStore
from muster_conformance.errors import SuiteError
from muster_conformance.text import visible
from muster_tools import options

if TYPE_CHECKING:
    from muster.runtime.server.server import Server

Lifetime = Callable[[str, asyncio.Event], Awaitable[object]]
"""Gets the server's address, and an event that a signal sets. The server runs until it returns."""


def _one_word(ctx: click.Context, param: click.Parameter, value: str) -> str:
    if well_formed(value) != value or not is_word(value):
        raise click.BadParameter("it has to be one word, since it is kept in a worker's row.")
    return value


def _absolute(ctx: click.Context, param: click.Parameter, folders: tuple[str, ...]) -> tuple[str, ...] | None:
    return tuple(map(os.path.abspath, folders)) or None


def _default(what: str) -> click.Option:
    about = f"The {what} of a worker whose spawn names none."
    return click.Option([f"--default-{what}"], default="", callback=_one_word, metavar="NAME", help=about)


def _roots(kind: str, about: str) -> click.Option:
    names, folders = [f"--{kind}-root", f"{kind}_roots"], click.Path(exists=True, file_okay=False)
    return click.Option(names, type=folders, multiple=True, callback=_absolute, metavar="DIR", help=about)


def base_option(**settings: Any) -> click.Option:
    about = "The folder for the table, reports and logs."
    return click.Option(
        ["--base"], type=options.OutputFolder(), envvar=access.BASE_VARIABLE, show_envvar=True, help=about, **settings
    )


OPTIONS: list[click.Parameter] = [
    click.Option(
        ["--port"], type=click.IntRange(0, 65535), default=0, metavar="N", help="The port on 127.0.0.1. [default: any]"
    ),
    click.Option(["--frames"], is_flag=True, help="WORKER speaks the supervisor's protocol itself."),
    click.Option(
        ["--max-workers"],
        type=click.IntRange(1),
        default=128,
        show_default=True,
        metavar="N",
        help="The cap on workers at work.",
    ),
    click.Option(
        ["--max-depth"],
        type=click.IntRange(1),
        default=DEFAULT_MAX_DEPTH,
        show_default=True,
        metavar="N",
        help="How deep workers may spawn workers. With 1, none may.",
    ),
    click.Option(
        ["--turn-timeout"],
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="Fail a turn that takes longer, not counting waits for approval.",
    ),
    click.Option(
        ["--preset", "presets"],
        multiple=True,
        default=["standard", "cordis", "minimal", "code"],
        show_default=True,
        metavar="NAME",
        help="A preset that spawns may name; the first is the default. Repeatable.",
    ),
    *map(_default, ["provider", "model", "effort"]),
    _roots("brief", "A folder from which briefFile may be read. Repeatable. [default: the base's workspaces/]"),
    _roots("workspace", "A folder in which workspaces have to lie. Repeatable. [default: anywhere]"),
    click.Argument(["worker"], nargs=-1, metavar="[-- WORKER...]"),
]


def run_server(
    base: Path,
    lifetime: Lifetime,
    *,
    port: int,
    frames: bool,
    turn_timeout: float | None,
    worker: tuple[str, ...],
    **policy: Any,
) -> None:
    """Runs a server with the values of OPTIONS. When this returns, every worker is gone and has its verdict."""
    if foreign := foreign_format(FileStore(base / "registry.tsv").read()):
        raise SuiteError(f"{base / 'registry.tsv'}: {foreign}")
    token = access.given_token()
    folder.prepare(base)
    with _telling_stderr() as tell, ExitStack() as until_up:
        until_up.enter_context(access.starting(base))
        from muster.runtime.server.server import Policy, Server
        from muster.runtime.server.session import Program

        _prepare_environment()
        server = Server(base, token, Program(_located(worker), frames, turn_timeout), Policy(**policy), tell)
        asyncio.run(_serve(server, port, lifetime, until_up.close, tell))
    if unfinished := server.unfinished():
        raise SuiteError("; ".join(unfinished))


def _prepare_environment() -> None:
    """Lets workers find `muster`, and keeps from them what is true only of a worker that runs this server."""
    os.environ.pop("MUSTER_PARENT", None)
    if not shutil.which("muster"):
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])


def _located(worker: tuple[str, ...]) -> tuple[str, ...]:
    found = shutil.which(worker[0]) if worker else None
    if worker and not found:
        click.echo(f"muster: there is no command {worker[0]!r}, so every worker will fail until there is", err=True)
    # A worker with a workspace starts in another folder.
    return (os.path.abspath(found), *worker[1:]) if found and os.sep in worker[0] else worker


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


async def _serve(
    server: "Server", port: int, lifetime: Lifetime, on_up: Callable[[], None], tell: Callable[[str], None]
) -> None:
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
        on_up()
        await lifetime(url, asked_to_stop)
