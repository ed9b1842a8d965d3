"""Looks in the results folder for workers' reports."""

import os
import stat
from collections.abc import Collection
from pathlib import Path

from muster.core.engine.deliverables import HEADER_BYTES, NOTHING, Deliverable, read_report, reports_by_wid, weigh
from muster.core.registry.table import Table
from muster.core.registry.text import well_formed
from muster.core.registry.wids import is_safe
from muster.runtime.files import opened

_FEW = 16


def find_deliverables(folder: Path, table: Table, wids: Collection[str]) -> dict[str, Deliverable]:
    """Finds the deliverable of each of `wids`, from one listing. An error is not an absence (ENG-30)."""
    try:
        names = os.listdir(folder) if wids else []
    except FileNotFoundError:
        names = []
    except OSError as error:
        return dict.fromkeys(wids, Deliverable("unknown", reason=str(error)))
    if len(wids) <= _FEW:  # most names are then of no interest, and this passes over them the quickest
        beginnings = tuple(wids)
        names = [name for name in names if name.startswith(beginnings)]
    reports = reports_by_wid(sorted(names), table.occupied_near(wids)) if names else {}
    unsafe = Deliverable("unknown", reason="the wid is not safe in a file name")
    return {
        wid: weigh([_read(folder, name) for name in reports.get(wid, ())]) if is_safe(wid) else unsafe for wid in wids
    }


def _read(folder: Path, name: str) -> Deliverable:
    """Examines one report. A missing file or a link to nothing is absent; any other error is `unknown` (ENG-30)."""
    path, shown = f"{folder}/{name}", well_formed(name)  # a name on disk need not be UTF-8, and a receipt must be
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return NOTHING
        with opened(path, os.O_RDONLY | os.O_NONBLOCK) as descriptor:  # a pipe put there just now must not block us
            return read_report(shown, os.read(descriptor, HEADER_BYTES))
    except FileNotFoundError:
        return NOTHING
    except OSError as error:
        return Deliverable("unknown", shown, str(error))
