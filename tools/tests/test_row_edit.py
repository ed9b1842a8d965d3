"""`muster row edit`, which puts a script's own filter under the lock."""

import os
from codecs import BOM_UTF8

import pytest

from muster import Refusal, parse_table
from muster.core.registry import rewrites

ROWS = (
    b"run\t2026-03-01_11:00:00Z\tRUNNING\tpid=7\n"
    b"done\t2026-03-01_11:00:00Z\tFAILED\tproc=9 ended_at=2026-03-01_11:30:00Z fail=late\n"
    b"torn 2026-03-01_11:00:00Z RUNNING\n"
    b"live\t2026-03-01_11:00:00Z\tRUNNING\tproc=8\n"
    b"twice\t2026-03-01_11:00:00Z\tRUNNING\tn=1\n"
    b"twice\t2026-03-01_11:00:00Z\tPROVISIONING\tn=2\n"
)
NEW = b"new\t2026-03-01_12:00:00Z\tRUNNING\t\n"
AWK = "awk", "-F\t", "-v", "OFS=\t"


def rewritten(text, stored=ROWS):
    return rewrites.rewritten(parse_table(stored), text, may_take=lambda owner: owner.pid != 8).to_bytes()


@pytest.mark.parametrize(
    "text",
    [
        ROWS + NEW,
        b"".join(sorted(ROWS.splitlines(keepends=True))),
        ROWS.replace(b"RUNNING\tpid=7", b"DONE\tpid=7"),
        ROWS.replace(b"pid=7", b"proc=7"),
        ROWS.replace(b"fail=late", b"fail=late seen=1"),
        ROWS.replace(b"proc=8", b"proc=8 team=web"),
        ROWS.replace(b"torn 2026-03-01_11:00:00Z RUNNING", b"torn\t2026-03-01_11:00:00Z\tRUNNING\t"),
    ],
)
def test_a_result_that_breaks_nothing_is_kept(text):
    assert rewritten(text) == text


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (b"", "dropped"),
        (ROWS.partition(b"\n")[2], "dropped"),
        (ROWS.replace(b"run\t", b"renamed\t"), "dropped"),
        (ROWS.replace(b"torn 2026-03-01_11:00:00Z RUNNING\n", b""), "dropped"),
        (ROWS.removesuffix(b"twice\t2026-03-01_11:00:00Z\tPROVISIONING\tn=2\n"), "dropped"),
        (ROWS.replace(b"n=2", b"n=3"), "duplicate"),
        (ROWS.replace(b"FAILED", b"DONE"), "frozen"),
        (ROWS.replace(b"FAILED", b"RUNNING"), "frozen"),
        (ROWS.replace(b"fail=late", b"fail=early"), "frozen"),
        (ROWS.replace(b"RUNNING\tproc=8", b"DONE\tproc=8"), "not-owner"),
        (ROWS.replace(b"proc=8", b"proc=7"), "not-owner"),
        (ROWS + NEW + NEW, "wid-taken"),
        (ROWS + ROWS.partition(b"\n")[0] + b"\n", "wid-taken"),
        (ROWS + NEW.replace(b"new", b"RUN"), "wid-taken"),
        (ROWS + NEW.replace(b"new", b"../x"), "bad-wid"),
        (ROWS + NEW.replace(b"\t", b" "), "bad-value"),
        (ROWS + NEW[:-1], "bad-value"),
    ],
)
def test_a_result_that_breaks_an_invariant_is_refused(text, code):
    with pytest.raises(Refusal) as refused:
        rewritten(text)
    assert refused.value.code == code


def test_a_row_that_has_not_started_cannot_finish():
    row = NEW.replace(b"RUNNING", b"PROVISIONING")
    with pytest.raises(Refusal, match="cannot become DONE"):
        rewritten(NEW.replace(b"RUNNING", b"DONE"), stored=row)


def test_a_table_saved_on_windows_gives_the_same_rows_and_keeps_its_other_bytes(muster, tmp_path):
    stored = BOM_UTF8 + ROWS.replace(b"\n", b"\r\n")
    (table := tmp_path / "工作 表.tsv").write_bytes(stored.removesuffix(b"\r\n"))
    assert muster("row", "edit", table, "--", *AWK, '$1 == "run" { $4 = $4 " a=b" } 1').returncode == 0
    assert table.read_bytes() == stored.replace(b"pid=7\r", b"pid=7 a=b").removesuffix(b"\r\n") + b"\n"


def test_the_filter_runs_under_the_lock_and_may_create_the_table(muster, tmp_path):
    script = 'test -s t.tsv.lock && printf "new\\t2026-03-01_12:00:00Z\\tRUNNING\\t\\n"'
    assert muster("row", "edit", "t.tsv", "--", "sh", "-c", script).returncode == 0
    assert (os.listdir(tmp_path), (tmp_path / "t.tsv").read_bytes()) == (["t.tsv"], NEW)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--", "awk", '$1 == "run" { $3 = "DONE" } 1'], 1, "awk needs -F"),
        (["--", "sed", f"s/RUNNING\tproc={os.getpid()}/DONE\t/"], 1, "may be alive"),
        (["--", "sh", "-c", "cat; exit 3"], 2, "status 3"),
        (["--", "no-such-filter"], 2, "no-such-filter"),
        (["--timeout=0.2", "--", "sh", "-c", "sleep 600 & cat"], 2, "did not finish"),
    ],
)
def test_a_filter_that_fails_leaves_the_table_and_no_lock(muster, tmp_path, arguments, status, message):
    stored = ROWS.replace(b"proc=8", b"proc=%d" % os.getpid())
    (tmp_path / "t.tsv").write_bytes(stored)
    finished = muster("row", "edit", "t.tsv", *arguments)
    assert (finished.returncode, message in finished.stderr) == (status, True), finished.stderr
    assert (os.listdir(tmp_path), (tmp_path / "t.tsv").read_bytes()) == (["t.tsv"], stored)
