"""A store that has read a table before gives the same answers as one that has not, whatever changed meanwhile."""

import os
from collections import Counter
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from muster import Row, Status, parse_table
from muster.core.registry import pages
from muster.core.registry.wids import clash
from muster.runtime import files
from muster.runtime.store import FileStore

WIDS = "a", "A", "b", "a-1", "a-1-x", "a-2", "B-1", "c"
wids = st.sampled_from(WIDS)
lines = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", " ", "\ufeff"]),
    wids,
    st.sampled_from(["\tt\tRUNNING\tk=1\n", "\tt\tDONE\tk=2\n", " \tt\tdone\r\n", "\tjunk\n", "\n", "\tt\tDONE"]),
).map(str.encode)
splices = st.tuples(st.integers(0, 200), st.integers(0, 20), st.lists(lines, max_size=2).map(b"".join))


def is_running(row):
    return row.status is Status.RUNNING


@given(st.lists(lines, min_size=4, max_size=14), st.lists(splices | wids, max_size=5), st.sets(wids))
def test_pages_that_are_reused_hide_no_change(tmp_path_factory, first, changes, wanted):
    store = FileStore(tmp_path_factory.getbasetemp() / "pages.tsv")
    store.path.write_bytes(data := b"".join(first))
    for change in (0, 0, b""), (0, 0, b""), *changes:
        if isinstance(change, str):  # the store's own write
            old, new = Row(change, "u", Status.FAILED, ""), Row(change + "-n", "u", Status.RUNNING, "k=1")
            data = parse_table(data).replace(old).append(new).to_bytes()
            with mock.patch.object(pages, "PAGE_BYTES", 20):
                store.update(lambda table, old=old, new=new: table.replace(old).append(new))
        else:  # another writer's, in place
            at, length, text = change
            store.path.write_bytes(data := data[:at] + text + data[at + length :])
        with mock.patch.object(pages, "PAGE_BYTES", 20):
            table = store.read()

        rows, occupied = parse_table(data).rows, parse_table(data).occupied_wids()
        assert (table.to_bytes(), table.rows) == (data, rows)
        assert table.rows_that(is_running) == list(filter(is_running, rows))
        assert table.rows_by_wid(wanted) == {wid: [row for row in rows if row.wid == wid] for wid in wanted}
        counts = Counter(row.wid for row in rows)
        assert table.repeated_among(wanted) == {wid for wid in wanted if counts[wid] > 1}
        for wid in WIDS:
            assert {taken for taken in occupied if clash(wid, taken)} <= set(table.occupied_near([wid]))


def test_a_change_that_keeps_the_size_and_the_time_is_seen(tmp_path):
    store = FileStore(tmp_path / "registry.tsv")
    store.path.write_bytes(data := b"".join(b"W%d\tt\tRUNNING\t\n" % n for n in range(20_000)))
    assert store.read() is store.read()
    assert store.read().find("X7") is None
    before = store.path.stat()
    store.path.write_bytes(data.replace(b"W7\t", b"X7\t"))
    os.utime(store.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert store.read().find("X7")
    assert store.read().find("W7") is None


def test_pieces_are_written_whole_by_a_disk_that_takes_a_few_bytes_at_a_time(tmp_path, monkeypatch):
    pieces = [b"%d," % n * (n % 4) for n in range(3000)]
    with open(tmp_path / "at once", "wb", buffering=0) as file:
        files.write_all(file, *pieces)
    monkeypatch.setattr(os, "writev", lambda descriptor, some: os.write(descriptor, b"".join(some[:9])[:23]))
    with open(tmp_path / "bit by bit", "wb", buffering=0) as file:
        files.write_all(file, *pieces)
    assert (tmp_path / "at once").read_bytes() == (tmp_path / "bit by bit").read_bytes() == b"".join(pieces)
