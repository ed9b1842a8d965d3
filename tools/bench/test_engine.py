import asyncio
import subprocess
import sys
from itertools import count

import pytest

from muster.core.registry.ownership import Process
from muster.runtime.engine import Engine, Tools, Watchdog
from muster.runtime.store import MemoryStore

CYCLES = """
import asyncio, gc, sys
from muster.runtime.engine import Engine, Spawn

async def echo(session, text):
    return text

async def main(folder, batches, size):
    async with Engine(folder, echo) as engine:
        for batch in range(batches):
            tasks = [Spawn(f"W{batch}x{n}", "Count the files. " * 60) for n in range(size)]
            for session in await asyncio.gather(*map(engine.spawn, tasks)):
                engine.release_session(session.id)
            await engine.idle()
            if batch in (0, batches - 1):
                gc.collect()
                print(sys.getallocatedblocks())

asyncio.run(main(sys.argv[1], 20, 5_000))
"""


async def echo(session, text):
    return text


@pytest.mark.parametrize("rows", [1_000, 10_000])
def test_watchdog_round(measure, run, tmp_path, rows):
    (tmp_path / "results").mkdir()
    for n in range(rows):
        (tmp_path / f"results/W{n}-核对-a0.md").write_text("# W\n\n- status: OK\n\n## Reply\n" + "账" * 500, "utf-8")
    line = "W{0}\t2026-03-01_11:00:07Z\tRUNNING\tproc=4000 sess=session-{0} driven=no report_to=host title=核对\n"
    table = "".join(map(line.format, range(rows))).encode()
    engine = Engine(tmp_path, process=Process(4000))

    def setup():
        (tmp_path / "registry.tsv").write_bytes(table)
        engine.mailbox.purge("host")

    label = f"Watchdog round that closes {rows:,} rows, by {rows:,} reports"
    measure(label, lambda: run(Watchdog(engine).tick()), items=rows, rounds=5, setup=setup)
    assert engine.mailbox.pending("host") == rows


@pytest.mark.parametrize(("rows", "together"), [(0, 1), (10_000, 1), (0, 200), (10_000, 200)])
def test_spawn_to_receipt(measure, run, table_file, rows, together):
    engine, wids = Engine(table_file(rows).parent, echo), count()
    tools, total = Tools(engine), max(together, 40)
    run(engine.load())

    async def one():
        given = {"wid": f"job-{next(wids)}", "brief": "Count the files.", "report_to": "host"}
        assert (await tools.call("spawn_worker", given))["ok"]
        await engine.mailbox.recv("host")

    async def all_of_them():
        for _ in range(total // together):
            await asyncio.gather(*(one() for _ in range(together)))

    label = f"Spawn to receipt, {together} at a time, beside {rows:,} rows"
    measure(label, lambda: run(all_of_them()), items=total, rounds=3)
    run(engine.shutdown())


@pytest.mark.parametrize("sessions", [1, 10_000])
def test_messages(measure, run, tmp_path, sessions):
    engine = Engine(tmp_path, echo, store=MemoryStore())
    tools = Tools(engine)

    async def spawn():
        calls = (tools.call("spawn_worker", {"wid": f"W{n}", "brief": "Go."}) for n in range(sessions))
        return [result["title"] for result in await asyncio.gather(*calls)]

    async def send(titles):
        for n in range(10_000):
            await tools.call("session_send_message", {"target": titles[n % sessions], "content": "Hello."})
        await engine.idle()

    titles = run(spawn())
    measure(f"Messages by title, each a turn, among {sessions:,} sessions", lambda: run(send(titles)), items=10_000)
    assert engine.mailbox.pending("session-0") == 0
    run(engine.shutdown())


def test_memory(figure, tmp_path):
    def growth():
        finished = subprocess.run([sys.executable, "-c", CYCLES, tmp_path], check=True, capture_output=True)
        first, last = map(int, finished.stdout.split())
        return f"{last - first:>+10,} blocks, from {first:,}"

    figure("Heap after 100,000 spawns and releases, against after 5,000", growth)
