"""`muster serve`"""

import asyncio
import json
import os
import secrets
import shlex
from pathlib import Path
from typing import Any

import click

from muster.core.legacy import TOKEN_HEADER
from muster.runtime.server import access
from muster_tools import serving


@click.command(params=[serving.base_option(required=True), *serving.OPTIONS])
def command(base: Path, **options: Any) -> None:
    """Run workers, for `muster workers`, `muster mcp` and HTTP clients.

    WORKER gets each turn's text on stdin. Its stdout is the reply, and its exit status the outcome. With none, a
    demonstration worker runs.
    """
    base, is_token_given = base.resolve(), bool(os.environ.get(access.TOKEN_VARIABLE))

    async def lifetime(url: str, asked_to_stop: asyncio.Event) -> None:
        click.echo(_greeting(base, url, is_token_given))
        await asked_to_stop.wait()

    serving.run_server(base, lifetime, **options)


def _greeting(base: Path, url: str, is_token_given: bool) -> str:
    token = f"${access.TOKEN_VARIABLE}" if is_token_given else f"$(cat {shlex.quote(str(base / access.TOKEN_FILE))})"
    wid, workers = f"hello{secrets.token_hex(2)}", f"muster workers --base {shlex.quote(str(base))}"
    order = json.dumps({"wid": wid, "brief": "Say hello to the muster."})
    # Other users can read a program's arguments. `printf` is built into the shell, so it is no program.
    print_header = f"printf '{TOKEN_HEADER}: %s\\n' \"{token}\""
    curl = f"curl --noproxy '*' -H @- -H 'content-type: application/json' -d '{order}' {url}/spawn"
    return (
        f"Serving {base} at {url}\n"
        f"Spawn a worker with `{workers} spawn {wid} BRIEF`, or over HTTP:\n"
        f"  {print_header} | {curl}\n"
        f"Wait for its reply:\n"
        f"  {workers} wait {wid}"
    )
