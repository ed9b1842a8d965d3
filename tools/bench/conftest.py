"""Benchmarks state a ratio to a baseline that is measured in the same run, on the same input."""

import asyncio
import json
import os
import shutil
import subprocess
import time
import timeit
from collections import defaultdict
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from muster.core.registry.stamps import format_stamp

_LINES = []
_TIMES = defaultdict(dict)  # by label, and then by the number of workers


@pytest.fixture
def measure(benchmark):
    """Times `work`, and reports its best round. `baseline` is a function, or its best time in seconds."""

    def run(label, work, *, baseline=None, goal=None, items=None, rounds=9, setup=None):
        benchmark.pedantic(work, setup=setup, rounds=rounds, warmup_rounds=int(rounds > 1))
        seconds = benchmark.stats["min"]
        if callable(baseline):
            baseline = min(timeit.repeat(baseline, setup or "pass", number=1, repeat=rounds))
        line = f"{label:<62}{seconds * 1000:>10.2f} ms"
        line += f"{items / seconds:>12,.0f}/s" if items else " " * 14
        if baseline:
            benchmark.extra_info["ratio"] = ratio = baseline / seconds
            line += f"{ratio:>8.2f}× baseline"
            line += f"  goal {goal:g}× {'met' if ratio >= goal else 'MISSED'}" if goal else ""
        _LINES.append(line)

    return run


@pytest.fixture
def figure(benchmark):
    """Reports the text that `work` returns, for figures that are not times."""
    return lambda label, work: _LINES.append(f"{label:<62}{benchmark.pedantic(work, rounds=1)}")


@pytest.fixture
def timed():
    """Times a block, for the table of operations."""

    @contextmanager
    def block(label, size):
        began = time.perf_counter()
        yield
        _TIMES[label][size] = time.perf_counter() - began

    return block


@pytest.fixture
def run():
    """Runs a coroutine. `Runner.run` would add the time of a `repr` of its result."""
    with asyncio.Runner() as runner:
        yield runner.get_loop().run_until_complete


@pytest.fixture(scope="session")
def node_baseline():
    """The best time, in seconds, that a script in baselines/ prints."""

    def run(script, *arguments):
        command = ["node", Path(__file__).parent / "baselines" / script, *map(str, arguments)]
        return float(subprocess.run(command, check=True, capture_output=True).stdout)

    return run


@pytest.fixture
def table_file(tmp_path):
    """Writes a table like a real one: rows of about 280 bytes, with Chinese text, shared among `owners` pids."""

    def write(rows, owners=20):
        statuses = "RUNNING", "DONE", "DONE", "FAILED", "RUNNING", "DONE", "RUNNING"
        brief = "请核对上个月的全部账单，列出金额不符的条目，并把结论写成一份简短的报告交回来。"
        path = tmp_path / "registry.tsv"
        with path.open("w", encoding="utf-8") as file:
            for n in range(rows):
                file.write(
                    f"W{n}\t2026-03-01_11:{n % 60:02}:07Z\t{statuses[n % 7]}\tsess=session-{n} title=核对第{n}批账单 "
                    f"driven=yes ws=/srv/ledger report_to=cli-main brief={brief} proc={4000 + n % owners} state=idle\n"
                )
        return path

    return write


@pytest.fixture(scope="session")
def long_runs(tmp_path_factory):
    """Gives a folder as a server leaves it after so many workers. Each is made once, since a large one takes long."""

    @cache
    def make(workers, has_files):
        base, rows, receipts, events = tmp_path_factory.mktemp("run"), [], [], []
        for n in range(workers):
            wid, session, stamp = f"old{n}", f"session-5eed0000-{n}", format_stamp(1_700_000_000_000 + 7000 * n)
            title, report = f"核对第{n}批账单", f"results/old{n}-核对第{n}批账单-a0.md"
            rows.append(
                f"{wid}\t{stamp}\tDONE\tproc=4000 inst=4000:4da2a41e:206872b5:4026531836:51816 provider=celestea "
                f"model=deepseek-v4-flash report_to=session-operator sess={session} ended_at={stamp} "
                f"brief=0a1b2c3d4e5f title={title} ws=/srv/ledger\n"
            )
            if has_files:
                receipt = f"WORKER_{wid}_DONE OK (report: {report}) (key: {wid}:0) 答复: 金额相符。"
                receipts.append(f"{stamp} {receipt}\n")
                for kind, text in ("spawn", title), ("turn-start", ""), ("turn-end", ""), ("verdict", receipt):
                    events.append(json.dumps({"time": stamp, "kind": kind, "wid": wid, "text": text}) + "\n")
                write(
                    f"{base}/{report}",
                    f"# Worker {wid}\n\n- status: OK\n\n## Brief\n\n核对\n\n## Reply\n\n金额相符。\n",
                )
                write(f"{base}/results/{wid}.auto-receipt", "")
                write(f"{base}/workspaces/{wid}/.taskname", title)
                write(f"{base}/sessions/{session}/output.log", "")
        for name, lines in ("registry.tsv", rows), ("receipts.log", receipts), ("events.jsonl", events):
            write(base / name, "".join(lines))
        made.append(base)
        return base

    def write(path, text):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb", buffering=0) as file:
            file.write(text.encode())

    made = []
    yield make
    for base in made:
        shutil.rmtree(base)


@pytest.fixture
def long_run(long_runs, tmp_path):
    """Has `serve` and `workers` use one of the `long_runs`."""
    return lambda workers, has_files=True: (tmp_path / "run 目录").symlink_to(long_runs(workers, has_files))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("speed")
    for line in _LINES:
        terminalreporter.line(line)
    if _TIMES:
        terminalreporter.section("operations, in a folder of 10 workers and in one of 100,000")
    for label, times in _TIMES.items():
        terminalreporter.line(f"{label:<62}" + "".join(f"{seconds * 1000:>10,.0f} ms" for seconds in times.values()))
