"""`muster row`, as a script uses it."""

import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from muster import parse_table

ROWS = (
    b"mine\t2026-03-01_11:00:00Z\tRUNNING\tproc=9000001 state=in-turn\r\n"
    b"done\t2026-03-01_11:00:00Z\tDONE\tproc=9000001\n"
    b"a line that is no row\n"
    b"free\t2026-03-01_11:00:00Z\tRUNNING\t\n"
)


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "工作 表.tsv"
    path.write_bytes(ROWS)
    return path


def assert_untouched(table, data=ROWS):
    assert (table.read_bytes(), os.listdir(table.parent)) == (data, [table.name])


def test_a_row_lives_and_fails(muster, table):
    owner = {"MUSTER_PID": str(os.getpid())}
    for arguments in ["add", "a=1", "b=2"], ["set", "a=", "b=x=y"], ["finish", "--fail", "no\troom"]:
        finished = muster("row", arguments[0], table, "W1", *arguments[1:], env=owner)
        assert (finished.returncode, finished.stdout, finished.stderr) == (0, "", "")
    row = parse_table(table.read_bytes()).find("W1")
    assert (row.status, *map(row.get, ["proc", "a", "b", "fail"])) == (
        "FAILED",
        str(os.getpid()),
        None,
        "x=y",
        "no-room",
    )
    assert table.read_bytes().startswith(ROWS)


def test_text_stays_one_value_in_a_row_with_no_owner(muster, table):
    muster("row", "add", table, "W1", "title=核对 proc=1\nW2\t0\tDONE\tsess=s9", env={"MUSTER_PID": ""})
    muster("row", "finish", table, "W1")
    *_, row = parse_table(table.read_bytes()).rows
    assert (row.wid, row.status, row.tokens.keys()) == ("W1", "DONE", {"title", "ended_at"})
    assert row.get("title") == "核对-proc=1-W2-0-DONE-sess=s9"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("add done", 1, "wid-taken"),
        ("add ../W1", 1, "bad-wid"),
        ("add W1 proc=1", 1, "bad-value"),
        ("set mine a=1", 1, "not-owner"),
        ("set free a=1 --pid 9000001", 1, "not-owner"),
        ("finish mine --pid 9000002", 1, "not-owner"),
        ("finish done --pid 9000001 --fail late", 1, "frozen"),
        ("set W1 a=1", 1, "not-found"),
        ("add W1 title=two words", 2, "quotes"),
        ("add W1 ws=a workspace=b", 2, "twice"),
        ("add W1 --pid 0", 2, "not a pid"),
        ("add W1 --lock-timeout nan", 2, "not a number"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(muster, table, arguments, status, cause):
    verb, *rest = arguments.split()
    finished = muster("row", verb, table, *rest)
    assert (finished.returncode, cause in finished.stderr) == (status, True), finished.stderr
    assert_untouched(table)


@pytest.mark.parametrize(
    "line",
    [
        "W9 2026-03-01_11:00:00Z RUNNING proc=7",
        "W9,2026-03-01_11:00:00Z,RUNNING,proc=7",
        "| W9 | 2026-03-01_11:00:00Z | RUNNING |",
        '"W9"\t"2026-03-01_11:00:00Z"\t"RUNNING"\t""',
        "W9\xa02026-03-01_11:00:00Z\tRUNNING\tproc=7",
        "\tW9\t2026-03-01_11:00:00Z\tRUNNING\t",
        "W8\t2026-03-01_11:00:00Z\tDONE\t\rW9\t2026-03-01_11:00:00Z\tRUNNING\t",
    ],
)
def test_the_wid_of_a_malformed_line_is_not_used_again(muster, table, line):
    table.write_bytes(data := ROWS + line.encode() + b"\n")
    refused = muster("row", "add", table, "W9")
    assert (refused.returncode, "wid-taken" in refused.stderr) == (1, True)
    assert_untouched(table, data)


def test_a_wid_that_other_lines_only_mention_is_free(muster, table):
    table.write_bytes(ROWS + b"ask about W9\nW90 soon\nW9.1\tt\tDONE\tafter=W9\n")
    assert muster("row", "add", table, "W9").returncode == 0


def test_a_utf_16_table_is_left_alone(muster, table):
    table.write_bytes(data := ROWS.decode().encode("utf-16"))
    assert "UTF-16" in muster("row", "add", table, "W1").stderr
    assert_untouched(table, data)


@pytest.mark.parametrize("room", [0, len(ROWS)])
def test_a_full_disk_leaves_nothing_behind(muster, table, room):
    finished = muster(
        *("row", "add", table, "W1"),
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert (finished.returncode, finished.stderr) == (
        2,
        f"muster: {table}: cannot write in its folder: File too large\n",
    )
    assert_untouched(table)


@pytest.mark.parametrize(("path", "cause"), [("missing/t.tsv", "No such file"), (".", "regular file")])
def test_a_path_that_cannot_be_a_table(muster, tmp_path, path, cause):
    finished = muster("row", "add", path, "W1")
    assert (finished.returncode, cause in finished.stderr, os.listdir(tmp_path)) == (2, True, [])


def test_the_owner_is_not_the_holder_of_the_lock(muster, table):
    lock = Path(f"{table}.lock")
    lock.write_text(f"{os.getpid()}\t0\tt1\n")
    os.utime(lock, (0, 0))
    finished = muster("row", "add", table, "W1", "--pid", os.getpid(), "--lock-timeout", "0.05")
    assert finished.returncode == 1
    assert f"{lock} is held by process {os.getpid()}" in finished.stderr
    lock.unlink()
    assert_untouched(table)


def test_scripts_that_write_at_once_all_get_their_turn(muster, table):
    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(lambda n: muster("row", "add", table, f"W{n % 4}").returncode, range(6)))
    assert sorted(statuses) == [0, 0, 0, 0, 1, 1]
    assert sorted(row.wid for row in parse_table(table.read_bytes()).rows[3:]) == ["W0", "W1", "W2", "W3"]


def test_the_examples_in_the_manual_run(examples, shell, tmp_path):
    finished = shell("".join(examples("docs/tables.md", "sh")))
    assert finished.returncode == 0, finished.stderr
    assert "model-unavailable" in finished.stdout
    program = "".join(examples("docs/tables.md", "python"))
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "not-owner\n"


def test_quotes_from_a_spreadsheet_do_not_make_a_row_ownerless(muster, table):
    table.write_bytes(quoted := b'W1\t2026-03-01_11:00:00Z\tRUNNING\t"proc=42 title=a,b"\n')
    refused = muster("row", "finish", table, "W1")
    assert (refused.returncode, "is in quotes" in refused.stderr) == (1, True)
    assert_untouched(table, quoted)


def test_a_mistyped_file_and_a_status_given_as_a_token_are_named(muster, table):
    assert "there is no file 'regstry.tsv'" in muster("row", "set", "regstry.tsv", "free", "a=b").stderr
    assert "`muster row finish` changes" in muster("row", "set", table, "free", "status=done").stderr
