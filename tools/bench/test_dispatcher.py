import asyncio
import shutil
from itertools import count

import aiohttp
import pytest

from muster.core.dispatcher.sessions import Session
from muster.core.dispatcher.settings import read_settings
from muster.core.registry.ownership import Process
from muster.core.registry.stamps import format_stamp
from muster.runtime.dispatcher import Dispatcher, http
from muster.runtime.dispatcher.host import Created

pytestmark = pytest.mark.needs("node")


class Host:
    """It answers at once, so that the dispatcher alone is timed."""

    def __init__(self, rows, are_running):
        self.listed = [Session(session_id=f"session-{n}", running=are_running and not n % 10) for n in range(rows)]
        self.prompts = 0

    async def create(self, *_):
        return Created("session-new")

    async def prompt(self, *_):
        self.prompts += 1

    async def sessions(self):
        return self.listed

    async def rename(self, *_):
        pass

    select_model = rename


@pytest.fixture(scope="module", params=[100, 10_000, pytest.param(100_000, marks=pytest.mark.slow)])
def base(request, tmp_path_factory):
    """As a long run leaves it: one row in ten is RUNNING, and each worker has a report and one of 100 callers."""
    folder, lines = tmp_path_factory.mktemp("base"), []
    (folder / "results").mkdir()
    for n in range(request.param):
        caller = f"session-boss{n % 100}"
        lines.append(
            f"W{n}\t{format_stamp(1_700_000_000_000 + 7000 * n)}\t{'DONE' if n % 10 else 'RUNNING'}\tproc=4000 "
            f"source={caller} parent={caller} report_to={caller} provider=celestea model=deepseek-v4-flash effort=max "
            f"sess=session-{n} brief=0a1b2c3d4e5f title=核对第{n}批账单 ws=/srv/ledger\n"
        )
        (folder / f"results/W{n}-核对.md").write_text("# 核对\n\n金额相符。\n", "utf-8")
        (folder / f"workspaces/W{n}").mkdir(parents=True)
        (folder / f"workspaces/W{n}/.taskname").write_text(f"核对第{n}批账单", "utf-8")
    yield folder, "".join(lines).encode(), request.param
    shutil.rmtree(folder)


def opened(base, are_running=True):
    folder, table, rows = base
    (folder / "registry.tsv").write_bytes(table)
    host = Host(rows, are_running)
    return Dispatcher(read_settings({"workerBase": str(folder), "token": "t"}), host, me=Process(4000)), host, rows


def test_round_with_nothing_to_do(measure, node_baseline, run, base):
    dispatcher, _, rows = opened(base)
    measure(
        f"Round over {rows:,} rows, {rows // 10:,} still running",
        lambda: run(dispatcher.patrol()),
        baseline=node_baseline("dispatcher.mjs", dispatcher.base.table, "round"),
        goal=2,
        items=rows,
        rounds=5,
    )


def test_round_that_finishes_every_worker(measure, run, base):
    dispatcher, host, rows = opened(base, are_running=False)

    def setup():
        dispatcher.base.table.write_bytes(base[1])
        host.prompts = 0
        for marker in dispatcher.base.results.glob("*.auto-receipt"):
            marker.unlink()

    label = f"Round over {rows:,} rows, with {rows // 10:,} verdicts and receipts"
    measure(label, lambda: run(dispatcher.patrol()), items=rows, rounds=2, setup=setup)
    assert host.prompts == rows // 10


@pytest.mark.parametrize("whose", ["own", "all"])
def test_list_workers(measure, node_baseline, run, base, whose):
    dispatcher, _, rows = opened(base)
    listed = rows if whose == "all" else rows // 100

    def work():
        assert run(dispatcher.call_tool("list_workers", {"all": whose == "all"}, "session-boss0")).count == listed

    baseline = node_baseline("dispatcher.mjs", dispatcher.base.table, whose)
    measure(f"list_workers, {listed:,} of {rows:,} rows", work, baseline=baseline, goal=2, items=rows, rounds=3)


@pytest.mark.parametrize("together", [1, 20])
def test_post_spawn(measure, node_baseline, run, base, together):
    """The baseline is only the three writes of each spawn, with no HTTP, sidecars or fsync."""
    (dispatcher, _, rows), wids = opened(base), count()
    baseline = 3 * together * node_baseline("write.mjs", dispatcher.base.table, "W0")
    server = http.listening(http.application(dispatcher))
    url = f"http://127.0.0.1:{run(server.__aenter__())}/celes-center/worker/spawn"

    async def connect():
        return aiohttp.ClientSession(headers={"x-celes-center-token": "t"}, raise_for_status=True)

    async def one():
        await (await client.post(url, json={"wid": f"job{together}x{next(wids)}", "brief": "核对账单。" * 100})).read()

    async def work():
        await asyncio.gather(*(one() for _ in range(together)))

    client, label = run(connect()), f"POST /spawn at {rows:,} rows, {together} at once"
    measure(label, lambda: run(work()), baseline=baseline, goal=2, items=together, rounds=3)
    run(client.close())
    run(server.__aexit__(None, None, None))
