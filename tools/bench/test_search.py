"""How fast the search plays schedules, and how soon it has a race ready to read."""

import shutil
import time

import pytest

from muster_conformance.explore.schedules import Scenario
from muster_conformance.explore.search import Search
from muster_conformance.explore.writers import REFERENCE, Port


@pytest.mark.goal
@pytest.mark.needs("node", "go")
@pytest.mark.parametrize("name", ["go", "node", "reference"])
def test_schedules_a_second(figure, node_adapter, go_adapter, name):
    command = {"go": go_adapter, "node": node_adapter, "reference": REFERENCE.command}[name]

    def rate():
        with Search({"port": Port(name, command, REFERENCE.capabilities)}, timeout=30) as search:
            search.replay(Scenario(), (), ["LCK-2"])
            began = time.monotonic()
            searched = search.search(Scenario(("port",) * 3), 2, ["LCK-2"], lambda _: True)
            three = searched.schedules / (time.monotonic() - began)
            began = time.monotonic()
            searched = search.search(Scenario(), 3, ["LCK-2"], lambda _: True)
            return f"{searched.schedules / (time.monotonic() - began):,.0f}/s with 2 writers, {three:,.0f}/s with 3"

    figure(f"Schedules on one core, {name}; goal 700/s", rate)


@pytest.mark.goal
@pytest.mark.needs("node")
def test_time_to_find_and_shrink_a_race(measure, muster, root, tmp_path):
    """The whole command, on a copy of the Node port that reads a lock again and unlinks it with no guard."""
    copy = shutil.copytree(root / "conformance/ports/node", tmp_path / "port")
    source = (copy / "lock/lock.mjs").read_text()
    assert source.count("tryLock(guard, writer)") == 1
    (copy / "lock/lock.mjs").write_text(source.replace("tryLock(guard, writer)", '"no guard"'))

    def find():
        assert muster("check", "-k", "lock/search/dead-holder", "--", "node", copy / "adapter.mjs").returncode == 1

    measure("Find and shrink the race of two breakers, Node; goal 2 s", find, rounds=3)
