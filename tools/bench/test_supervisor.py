import asyncio
import socket
import subprocess
import sys

import psutil
import pytest

from muster.runtime.supervisor import Launch, Supervisor, Timing

ECHO = "from muster.runtime.worker import run_worker\nasync def echo(turn): return turn.text\nrun_worker(echo)"
WORKER = Launch([sys.executable, "-c", ECHO])
# The least that a process can do to answer a frame: no event loop, no validation, no state.
BARE_ECHO = """
import json, socket
stream = socket.socket(fileno=0).makefile("rwb")
while header := stream.read(4):
    body = json.dumps(json.loads(stream.read(int.from_bytes(header)))).encode()
    stream.write(len(body).to_bytes(4) + body), stream.flush()
"""
TURNS = 2000


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def supervisor(run):
    supervisor = Supervisor(Timing(start_ms=120_000, lost_ms=120_000))
    yield supervisor
    run(supervisor.close())


async def start(supervisor, count):
    return await asyncio.gather(*(supervisor.start(WORKER) for _ in range(count)))


async def converse(workers, turns):
    async def one(worker):
        for _ in range(turns):
            assert (await worker.outcome(worker.run("请核对账单"))).text == "请核对账单"

    await asyncio.gather(*map(one, workers))


def test_round_trip(measure, run, supervisor):
    workers, (ours, theirs) = run(start(supervisor, 1)), socket.socketpair()

    async def echo():
        reader, writer = await asyncio.open_unix_connection(sock=ours.dup())
        for _ in range(TURNS):
            writer.write(b'\0\0\0\x0d{"text":"hi"}')
            await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
        writer.close()

    with subprocess.Popen([sys.executable, "-c", BARE_ECHO], stdin=theirs), ours, theirs:
        label = "Turns of one worker, beside a bare echo process"
        measure(label, lambda: run(converse(workers, TURNS)), baseline=lambda: run(echo()), items=TURNS, rounds=5)


def test_start_and_stop(measure, run, supervisor):
    async def life():
        await (await supervisor.start(WORKER)).shutdown()

    def bare():
        subprocess.run([sys.executable, "-c", "import asyncio"], check=True)

    measure("Start and stop a worker, beside a Python that imports asyncio", lambda: run(life()), baseline=bare)


def test_100_live_workers(measure, run, supervisor):
    workers = run(start(supervisor, 100))
    measure("Turns of 100 live workers at once", lambda: run(converse(workers, 20)), items=2000, rounds=5)


def test_cost_of_100_live_workers(figure, run, supervisor):
    def cost():
        me = psutil.Process()
        run(converse(run(start(supervisor, 1)), 1))
        memory, descriptors = me.memory_info().rss, me.num_fds()
        run(start(supervisor, 100))
        return f"{(me.memory_info().rss - memory) / 2**20:>10.2f} MiB and {me.num_fds() - descriptors} descriptors"

    figure("What 100 live workers cost their supervisor", cost)
