"""`muster adapter`"""

import click


@click.command()
def command() -> None:
    """Serve the reference over the adapter protocol, on stdin and stdout."""
    from muster_tools.adapter.server import serve

    serve()
