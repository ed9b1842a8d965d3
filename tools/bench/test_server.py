import os
import subprocess
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from statistics import median

import psutil
import pytest

WIDS = (f"W{n}" for n in count())


def served(server, wid):
    """Returns when the worker's row has its verdict, and its receipt has been read."""
    assert server.ask("/spawn", wid=wid, brief="work")["ok"]
    assert not server.ask("/watch", wids=[wid], waitSeconds=60)["unfinished"]
    server.receipt(wid)


def bare_write(path, data):
    """Does the least that replaces a file so that it survives a power cut."""
    with open(f"{path}.new", "wb", buffering=0) as file:
        file.write(data)
        os.fsync(file.fileno())
    os.replace(f"{path}.new", path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


@pytest.mark.goal
def test_spawn_to_receipt(figure, serve, tmp_path):
    server = serve("--", "cat")

    def floor():
        for _ in range(5):
            bare_write(tmp_path / "bare", b"work")
        subprocess.run(["cat"], input=b"work", capture_output=True, check=True)

    def ratio():
        pairs = [
            [timeit.timeit(work, number=1) for work in (lambda: served(server, next(WIDS)), floor)] for _ in range(51)
        ]
        ours, bare = map(median, zip(*pairs, strict=True))
        return f"{ours * 1000:>10.2f} ms{ours / bare:>8.2f}× the floor; goal at most 4×"

    figure("Spawn to receipt, with cat", ratio)


@pytest.mark.goal
@pytest.mark.parametrize("kind", ["table", "folder"])
def test_processor_time_at_100_000_rows(figure, serve, long_run, tmp_path, kind):
    """A `folder` also has every worker's files. The timer's rounds count too."""
    long_run(100_000, has_files=kind == "folder")
    server, wids = serve("--", "cat"), [f"job{n}" for n in range(20)]
    process, table = psutil.Process(server.process.pid), (server.base / "registry.tsv").read_bytes()
    served(server, "first")

    def seconds_for_each(work):
        before = sum(process.cpu_times()[:2])
        for wid in wids:
            work(wid)
        return (sum(process.cpu_times()[:2]) - before) / len(wids)

    def delete(wid):
        assert server.ask("/delete", wid=wid)["ok"]

    def ratios():
        bare = median(timeit.repeat(lambda: bare_write(tmp_path / "bare", table), timer=time.process_time, number=1))
        worker, deletion = seconds_for_each(lambda wid: served(server, wid)), seconds_for_each(delete)
        return f"{worker / bare:>10.1f} and {deletion / bare:.1f} bare writes of {bare * 1000:.1f} ms; goal 8 and 4"

    figure(f"Server CPU for a worker and a delete, {kind} of 100,000", ratios)


def test_workers_a_second(measure, serve):
    server = serve("--", "cat")
    with ThreadPoolExecutor(4) as pool:
        measure(
            "40 workers, 4 at a time",
            lambda: list(pool.map(lambda wid: served(server, wid), [next(WIDS) for _ in range(40)])),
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
