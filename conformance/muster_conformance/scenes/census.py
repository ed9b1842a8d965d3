"""Counts what a process holds, so that a leak can be seen from outside it."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil

from muster_conformance.errors import AdapterBroke, Skip

Kind = Literal["descriptors", "threads", "child processes", "files"]
Census = dict[Kind, int]


def take_census(pid: int, folder: Path | None = None, files: str = "*") -> Census:
    """Counts for the port's process. Children include zombies; files are those beneath `folder` that fit a glob."""
    try:
        process = psutil.Process(pid)
        return {
            "descriptors": process.num_fds(),
            "threads": process.num_threads(),
            "child processes": len(process.children(recursive=True)),
            "files": len(list(folder.rglob(files))) if folder else 0,
        }
    except psutil.NoSuchProcess:
        raise AdapterBroke("the port's process has exited") from None
    except psutil.AccessDenied:
        raise Skip("the port has to run as Muster's user, for its descriptors to be counted") from None


def count_held(pid: int) -> int | None:
    """Counts descriptors and threads together, which is far quicker than a census. Gives None if it may not."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return process.num_fds() + process.num_threads()
    return None


def open_files(pid: int) -> Counter[str]:
    """What the descriptors of a process refer to, with numbers left out. It is empty where there is no /proc."""
    targets: Counter[str] = Counter()
    for link in Path(f"/proc/{pid}/fd").glob("*"):
        with suppress(OSError):
            targets[re.sub(r"\b[0-9a-f]{4,}\b|[0-9]+", "…", str(link.readlink()))] += 1
    return targets
