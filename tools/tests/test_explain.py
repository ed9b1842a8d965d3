import json
import os

import pytest

OLD, DEAD, ALIVE = "2026-01-05_09:00:00Z", "proc=9000002", f"proc={os.getpid()}"
TABLE = f"""\
Done\t{OLD}\tDONE\t{DEAD} notify=pending
Failing\t{OLD}\tRUNNING\t{DEAD} sess=s1
Ghost\t{OLD}\tRUNNING\t{DEAD} sess=s2
Busy\t{OLD}\tRUNNING\t{ALIVE} sess=s3
Silent\t{OLD}\tRUNNING\t{ALIVE} sess=s4
Briefless\t{OLD}\tRUNNING\t{ALIVE} sess=s5
InEngine\t{OLD}\tRUNNING\t{ALIVE} sess=s6 driven=no
Undated\tyesterday\tRUNNING\t{ALIVE} sess=s7
Starting\t{OLD}\tPROVISIONING\t{DEAD} sess=s3
Scripted\t{OLD}\tRUNNING\tpid=-
Twice\t{OLD}\tDONE\t{DEAD}
Twice\t{OLD}\tRUNNING\t{DEAD}
"""


@pytest.fixture
def run(tmp_path):
    files = {
        "registry.tsv": TABLE,
        "results/Failing-x.md": "- status: ERR: no quota\n",
        "workspaces/Silent/.brief": "Count.",
        "sessions.json": '\ufeff{"items": [{"sessionId": "s3", "running": true}]}',
    }
    for name, text in files.items():
        (file := tmp_path / "我的 run" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")
    return tmp_path / "我的 run"


def explained(muster, *arguments):
    return {row["wid"]: row for row in json.loads(muster("explain", *arguments, "--json").stdout)}


def test_each_row_gets_its_rule_and_nothing_is_written(muster, run):
    def snapshot():
        return {path: path.stat().st_mtime_ns for path in [run, *run.rglob("*")]}

    before = snapshot()
    rows = explained(muster, run, "--sessions", run / "sessions.json")
    assert {wid: (row["verdict"]["then"], row["verdict"]["rule"]) for wid, row in rows.items()} == {
        "Done": ("leave", "frozen"),
        "Failing": ("FAILED", "reported-failure"),
        "Ghost": ("FAILED", "ghost"),
        "Busy": ("leave", "keep-running"),
        "Silent": ("retry", "respawn"),
        "Briefless": ("FAILED", "no-brief"),
        "InEngine": ("retry", "respawn"),
        "Undated": ("leave, and alert", "age-unknown"),
        "Starting": ("RUNNING", "found"),
        "Scripted": ("leave", "not-ours"),
        "Twice": ("leave", "duplicate"),
    }
    assert rows["Failing"]["evidence"]["report"] == "Failing-x.md"
    assert rows["Scripted"]["unknown"] == ["who owns the row"]
    assert snapshot() == before


def test_without_a_list_no_row_gets_a_verdict(muster, run):
    rows = explained(muster, run)
    assert {row["verdict"]["then"] for row in rows.values()} == {"leave"}
    assert rows["Ghost"]["if_session_gone"]["rule"] == "ghost"
    assert rows["Briefless"]["evidence"]["retry"] == "no-brief"


@pytest.mark.parametrize(
    ("option", "wid", "rule"),
    [
        ("--recover", "Ghost", "recovered"),
        ("--max-retries=0", "Silent", "retries-used-up"),
        (f"--grace-ms={10**15}", "Ghost", "in-grace"),
    ],
)
def test_options_stand_for_settings(muster, run, option, wid, rule):
    assert explained(muster, run / "registry.tsv", option)[wid]["if_session_gone"]["rule"] == rule


def test_an_empty_table_is_said_to_be_so(muster, run):
    (run / "registry.tsv").write_text("")
    assert muster("explain", run).stdout == "The table has no rows.\n"


def test_an_unreadable_line_is_named_and_control_codes_are_spelled_out(muster, run):
    (run / "registry.tsv").write_text(f"nonsense\nW\x1b[2J\t{OLD}\tDONE\t\n")
    finished = muster("explain", run)
    assert (finished.returncode, finished.stdout.split()[0]) == (1, "W<U+001B>[2J")
    assert "registry.tsv:1: REG-6" in finished.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "No such file"),
        (["我的 run/results"], "registry.tsv"),
        (["我的 run", "--zone=Mars"], "time zone"),
        (["我的 run", "--sessions=我的 run/registry.tsv"], "not a session list"),
    ],
)
def test_bad_input_is_named(muster, run, arguments, cause):
    finished = muster("explain", *arguments)
    assert finished.returncode == 2
    assert cause in finished.stderr


def test_the_manuals_commands_print_what_it_says(examples, shell, tmp_path):
    scripts = examples("docs/dispatcher.md", "sh")
    _, *outputs = examples("docs/dispatcher.md", "text")  # the first is a program's
    assert len(scripts) == 2
    for script, printed in zip(scripts, outputs, strict=True):
        finished = shell(script, TMPDIR=str(tmp_path))
        assert finished.stdout + finished.stderr == printed


def test_a_row_that_names_no_session_is_not_promised_another_verdict(muster, run):
    (run / "registry.tsv").write_text(f"W1\t{OLD}\tRUNNING\t{DEAD}\n")
    printed = muster("explain", run).stdout
    assert "the row names no session" in printed
    assert "--sessions" not in printed
    assert "if its session is gone" not in printed
