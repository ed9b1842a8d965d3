"""A watcher finds each breach, and takes no write that is under way for one."""

import os
import subprocess
import time
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster import parse_table
from muster.core.invariants.changes import Readings
from muster.runtime import watching

ENDED = "ended_at=2026-03-01_12:00:00Z"


def line(wid, status="RUNNING", extra=""):
    return f"{wid}\t2026-03-01_11:00:00Z\t{status}\tproc=7 {extra}".rstrip() + "\n"


RUNNING, DONE, FAILED = line("W1"), line("W2", "DONE", ENDED), line("W3", "FAILED", f"{ENDED} fail=迟了,太迟")
TABLE = RUNNING + DONE + FAILED


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "registry.tsv"
    path.write_text(TABLE, "utf-8")
    os.utime(path, (0, 0))
    return path


@pytest.fixture
def watcher(table, monkeypatch):
    """`watcher.after(seconds)` looks, lets so much time pass, looks again, and gives what it has found."""
    clock = SimpleNamespace(now=1000.0, time=time.time)
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr(watching, "time", clock)

    def after(seconds):
        found = list(watcher.look())
        clock.now += seconds
        return [(breach.requirement, breach.wid) for breach in [*found, *watcher.look()]]

    with closing(watching.Watcher(table)) as watcher:
        watcher.after = after
        yield watcher


def in_place(path, text):
    path.write_bytes(text.encode() if isinstance(text, str) else text)


def by_rename(path, text):
    in_place(draft := path.with_name("draft"), text)
    draft.replace(path)


each_writer = pytest.mark.parametrize("write", [in_place, by_rename])


@each_writer
@pytest.mark.parametrize(
    ("text", "requirement", "wid"),
    [
        (RUNNING + FAILED, "INV-1", "W2"),
        (RUNNING + DONE, "INV-1", "W3"),
        (TABLE.replace("RUNNING", "RUNING"), "INV-1", "W1"),
        (TABLE.replace("DONE", "RUNNING"), "INV-2", "W2"),
        (TABLE.replace("太迟", "x"), "INV-2", "W3"),
        (TABLE.replace(" fail=", " archived=pending fail="), "INV-3", "W3"),
        (TABLE.replace("RUNNING", "DONE"), "INV-3", "W1"),
        (TABLE + line("W4", extra=ENDED), "INV-3", "W4"),
        (TABLE + line("W2"), "INV-4", "W2"),
    ],
)
def test_a_breach_is_told_once(watcher, table, write, text, requirement, wid):
    write(table, text)
    assert watcher.after(3) == [(requirement, wid)]
    write(table, text + line("W9"))
    assert watcher.after(3) == []


@each_writer
@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.removesuffix("\n"),
        FAILED + "\n" + DONE + RUNNING + "\n\n",
        TABLE.replace("\t", " \t ").replace("DONE", "done"),
        RUNNING + DONE + FAILED.replace("proc", '"proc').replace("\n", '"\n'),
        TABLE.replace("DONE", "DELETED"),
        line("W1", "FAILED", f"{ENDED} fail=deleted deleted=1") + DONE + FAILED,
        line("W1", "PROVISIONING", "retries=1") + DONE + FAILED,
    ],
)
def test_another_spelling_or_a_lawful_change_is_no_breach(watcher, table, write, text):
    write(table, text)
    assert (watcher.after(3), watcher.watch.writes, watcher.watch.is_in_doubt) == ([], 1, False)


def test_a_writer_that_never_notes_the_end_is_not_held_to_that(watcher, table):
    by_rename(table, RUNNING)
    watcher.after(3)
    by_rename(table, line("W1", "DONE"))
    assert (watcher.after(3), watcher.watch.writes) == ([], 2)


def test_no_part_of_a_write_in_place_is_a_breach(watcher, table):
    data = (TABLE + line("W4", "FAILED", f"{ENDED} fail=out-of-paper")).encode()
    for size in range(len(data)):
        in_place(table, data[:size])
        assert watcher.after(1.5) == []
        in_place(table, data)
        assert (watcher.after(0), watcher.watch.is_in_doubt) == ([], False)


def test_a_writer_that_has_the_file_open_is_given_longer(watcher, table):
    with table.open("w") as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file) as writer:
        assert watcher.after(9) == []
        writer.communicate(TABLE.encode())
    assert (watcher.after(0), watcher.watch.is_in_doubt) == ([], False)


def test_a_writer_that_never_pauses_is_blamed_only_for_what_it_has_lost(watcher, table):
    found = []
    for number in range(20):
        for text in "", DONE, DONE + FAILED[:-9], DONE + FAILED + "\n" * number:
            in_place(table, text)
            found += watcher.after(0.07)
    assert found == [("INV-1", "W1")]


def test_an_editor_may_move_the_table_away_while_it_saves(watcher, table):
    table.rename(table.with_name("registry.tsv~"))
    assert watcher.after(1) == []
    in_place(table, TABLE)
    assert watcher.after(3) == []
    table.unlink()
    assert watcher.after(3) == [("INV-1", "W1"), ("INV-1", "W2"), ("INV-1", "W3")]


def test_a_loss_by_rename_is_told_even_if_the_next_write_undoes_it(watcher, table):
    by_rename(table, RUNNING + FAILED)
    assert watcher.after(0) == []
    by_rename(table, TABLE)
    assert watcher.after(0) == [("INV-1", "W2")]


def test_a_change_that_keeps_the_size_and_the_time_is_seen(watcher, table):
    in_place(table, TABLE.replace("12:00:00", "13:00:00", 1))
    os.utime(table, (0, 0))
    assert watcher.after(1) == [("INV-2", "W2")]


def test_a_file_in_another_format_is_named_and_passed_over(watcher, table):
    by_rename(table, TABLE.encode("utf-16"))
    assert watcher.after(3) == []
    assert "UTF-16" in watcher.obstacle
    by_rename(table, RUNNING + DONE)
    assert (watcher.after(3), watcher.obstacle) == ([("INV-1", "W3")], None)


LINES = st.lists(st.sampled_from([RUNNING, DONE, FAILED, line("W1", "DONE"), line("W4")[:-1] + "\r\n", "junk\n", "\n"]))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(LINES, LINES), min_size=1, max_size=4))
def test_the_changes_lead_from_each_reading_to_the_next(versions):
    middle = "".join(line(f"X{number}") for number in range(200))
    readings, rows = Readings(), Counter()
    for head, tail in versions:
        data = "".join([*head, middle, *tail]).encode()
        for change in readings.advance(data):
            rows.subtract(filter(None, [change.before]))
            rows.update(filter(None, [change.after]))
        assert rows == Counter(parse_table(data).rows)
        assert readings.rows_by_wid == Counter(row.wid for row in parse_table(data).rows)
