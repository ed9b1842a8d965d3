import os
import subprocess
import sys
from itertools import count

import pytest

from muster.core import edits
from muster.core.registry.ownership import Process
from muster.runtime.store import FileStore

pytestmark = pytest.mark.needs("node")

GOALS = {1_000: 1, 10_000: 5, 100_000: None}
OWNER = Process(4000)


def running_wid(rows):
    return f"W{rows // 280 * 140}"  # in the middle, RUNNING, and OWNER's


@pytest.mark.parametrize("rows", GOALS)
@pytest.mark.parametrize("verb", ["Change", "Add"])
def test_locked_write(measure, node_baseline, table_file, rows, verb):
    store, wid, numbers = FileStore(table_file(rows)), running_wid(rows), count()
    change = {
        "Change": lambda table: edits.set_tokens(table, wid, {"state": f"turn-{next(numbers)}"}, OWNER),
        "Add": lambda table: edits.add_row(table, f"new{next(numbers)}", {"title": "核对"}, OWNER, 0),
    }[verb]
    measure(
        f"{verb} one row of {rows:,}, locked and synced",
        lambda: store.update(change),
        baseline=node_baseline("write.mjs", store.path, wid),
        goal=GOALS[rows],
        rounds=15,
    )


def test_disk_alone(measure, table_file):
    path = table_file(10_000)
    data = path.read_bytes()

    def replace():
        with open(f"{path}.new", "wb", buffering=0) as file:
            file.write(data)
            os.fsync(file.fileno())
        os.replace(f"{path}.new", path)

    measure("The disk's share: write, sync and rename 10,000 rows", replace, rounds=15)


@pytest.mark.parametrize("rows", [1_000, 100_000])
@pytest.mark.parametrize("verb", ["add", "set"])
def test_row_command(measure, table_file, rows, verb):
    path, numbers = table_file(rows), count()

    def run():
        wid = running_wid(rows) if verb == "set" else f"new{next(numbers)}"
        command = ["row", verb, path, wid, f"state=turn-{next(numbers)}", "--pid", str(OWNER.pid)]
        subprocess.run([sys.executable, "-m", "muster_tools", *command], check=True)

    measure(f"muster row {verb}, from start to exit, {rows:,} rows", run)
