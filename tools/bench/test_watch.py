import os
import time
from contextlib import closing
from itertools import count

import pytest

from muster.runtime.watching import Watcher


@pytest.mark.parametrize("writer", ["by rename", "in place"])
def test_watch(figure, table_file, writer):
    """Each write changes a row in the middle, and adds one at the top. Ten writes a second leave 100 ms for each."""
    path = table_file(100_000)
    data, numbers = path.read_bytes(), count(50_000, 7)

    def write():
        nonlocal data
        number = next(numbers)
        data = data.replace(b"sess=session-%d " % number, b"sess=session-%d-b " % number)
        data = b"N%d\t2026-03-01_12:00:00Z\tRUNNING\tproc=4000\n" % number + data
        target = path if writer == "in place" else path.with_name("draft")
        target.write_bytes(data)
        os.replace(target, path)

    def mean_cost():
        with closing(Watcher(path)) as watcher:
            assert watcher.watch.judged.rows_by_wid.total() == 100_000
            seconds = 0
            for _ in range(50):
                write()
                began = time.process_time()
                assert list(watcher.look()) == []
                seconds += time.process_time() - began
        assert watcher.watch.writes == 50
        return f"{seconds / 50 * 1000:>10.2f} ms of CPU  goal 100 ms"

    figure(f"Watch 100,000 rows: judge one write {writer}", mean_cost)
