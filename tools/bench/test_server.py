import subprocess
import timeit
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import psutil
import pytest

WIDS = (f"W{n}" for n in count())


def direct(_=None):
    subprocess.run(["cat"], input=b"work", capture_output=True, check=True)


def served(server, wid):
    assert server.ask("/spawn", wid=wid, brief="work")["ok"]
    server.receipt(wid)


def test_spawn_to_receipt(measure, serve):
    server = serve("--", "cat")
    measure(
        "Spawn to receipt, with cat; the baseline starts cat itself",
        lambda: served(server, next(WIDS)),
        baseline=direct,
    )


def test_workers_a_second(measure, serve):
    server = serve("--", "cat")
    with ThreadPoolExecutor(4) as pool:
        measure(
            "40 workers, 4 at a time; the same baseline",
            lambda: list(pool.map(lambda wid: served(server, wid), [next(WIDS) for _ in range(40)])),
            baseline=lambda: list(pool.map(direct, range(40))),
            items=40,
            rounds=2,
        )


def test_answers_beside_live_workers(figure, serve):
    server = serve("--", "sh", "-c", "echo started; exec sleep 600")

    def times():
        return [min(timeit.repeat(lambda: server.ask(path), number=10, repeat=10)) for path in ("/health", "/workers")]  # noqa: B023

    def slowdown():
        wids = [next(WIDS) for _ in range(100)]
        for wid in wids:
            server.ask("/spawn", wid=wid, brief="work")
            server.until(f"/output?wid={wid}", lambda answer: "started" in answer["text"])
        busy = times()
        for wid in wids:
            server.ask("/cancel", wid=wid)
            server.receipt(wid)
        health, listing = (live / idle for live, idle in zip(busy, times(), strict=True))
        return f"health {health:.2f}×, list {listing:.2f}× their idle time; goal at most 3×"

    figure("With 100 live workers, and the same rows", slowdown)


@pytest.mark.slow
def test_memory(figure, serve):
    server = serve("--", "cat")

    def growth():
        sizes = []
        with ThreadPoolExecutor(4) as pool:
            for _ in range(4):
                list(pool.map(lambda wid: served(server, wid), [next(WIDS) for _ in range(500)]))
                sizes.append(f"{psutil.Process(server.process.pid).memory_info().rss >> 20} MiB")
        return ", ".join(sizes)

    figure("The server after 500, 1,000, 1,500 and 2,000 workers", growth)
