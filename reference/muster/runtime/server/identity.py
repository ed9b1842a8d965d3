"""Finds out in which worker a process runs, so that it does not pass for the operator."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from muster.runtime.server import access


class Identity(NamedTuple):
    """Who a worker is, as its environment says."""

    base: str
    wid: str
    session: str


def identities() -> Iterator[Identity]:
    """Yields what our environment says, and then each ancestor's, since most agent hosts pass on few variables."""
    for environment in _environments():
        values = [environment.get(name, "") for name in (access.BASE_VARIABLE, "MUSTER_WID", "MUSTER_SESSION")]
        if all(values):
            yield Identity(*values)


def identity_on(base: Path) -> Identity | None:
    """Gives the worker of this folder in which we run, if any."""
    return next((each for each in identities() if os.path.realpath(each.base) == os.path.realpath(base)), None)


def descends_from_a_server(base: Path) -> bool:
    return not access.live_servers(base).keys().isdisjoint(process.pid for process in _ancestors())


def _environments() -> Iterator[Mapping[str, str]]:
    yield os.environ
    for process in _ancestors():
        with suppress(psutil.Error, OSError):  # it is another user's, or has just ended
            yield process.environ()


def _ancestors() -> list[psutil.Process]:
    with suppress(psutil.Error, OSError):  # /proc is missing, or is that of another pid namespace
        return psutil.Process().parents()
    return []
