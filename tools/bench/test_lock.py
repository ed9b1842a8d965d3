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


@pytest.mark.goal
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
