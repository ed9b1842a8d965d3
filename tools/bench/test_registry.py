import subprocess
import sys

import pytest

import muster
from muster.core.registry.ownership import Process, own_rows
from muster.core.registry.summary import summarise

pytestmark = pytest.mark.needs("node")


@pytest.mark.goal
@pytest.mark.parametrize("rows", [1_000, 10_000, 100_000])
def test_parse(measure, node_baseline, table_file, rows):
    path = table_file(rows)
    data = path.read_bytes()
    measure(
        f"Parse {rows:,} rows; read all four columns",
        lambda: [
            row
            for row in muster.parse_table(data).rows
            if row.wid and row.started_at and row.extra and row.status == "RUNNING"
        ],
        baseline=node_baseline("parse.mjs", path),
        goal=2,
        items=rows,
        rounds=15,
    )


@pytest.mark.parametrize(("rows", "owners"), [(1_000, 20), (100_000, 20), (100_000, 3), (100_000, 1)])
def test_summary(measure, node_baseline, table_file, rows, owners):
    path = table_file(rows, owners)
    data = path.read_bytes()
    measure(
        f"Summary of one of {owners} owners, {rows:,} rows",
        lambda: summarise(own_rows(muster.parse_table(data), Process(4000))),
        baseline=node_baseline("summary.mjs", path, 4000),
        goal=3,
        items=rows,
    )


@pytest.mark.goal
def test_memory(figure, table_file):
    path = table_file(1_000_000)
    program = (
        "import sys, muster, psutil\n"
        "rows = muster.parse_table(open(sys.argv[1], 'rb').read()).rows\n"
        "assert all(row.tokens for row in rows)\n"
        "print(psutil.Process().memory_info().rss)"
    )

    def peak():
        used = int(subprocess.run([sys.executable, "-c", program, path], check=True, capture_output=True).stdout)
        return f"{used / path.stat().st_size:>10.2f}× the file; goal at most 4×"

    figure("Memory at 1,000,000 rows, with every row held", peak)
