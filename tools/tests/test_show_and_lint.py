import json

import pytest

from muster import parse_table
from muster.core.registry.lint import lint

STAMP = "2026-03-01_12:00:00Z"
CLEAN = (
    f"W1\t{STAMP}\tRUNNING\tsess=session-0 title=核对账单 brief=先读 README， 再写 报告（a=b）。 proc=42 state=idle\n"
    f"W2\t{STAMP}\tFAILED\tproc=42 workspace=/srv/a fail=timeout\n"
    f"W3\t{STAMP}\tDONE\t\n"
)


@pytest.fixture
def on_file(muster, tmp_path):
    def run(content, *arguments):
        (tmp_path / "t.tsv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return muster(*arguments, "t.tsv")

    return run


def test_show_lines_up_wide_characters(on_file):
    shown = on_file(f"审计\t{STAMP}\tDONE\ttitle=\x1b[2J\nW2\t{STAMP}\tFAILED\tproc=42 fail=late\n", "show")
    assert shown.stdout.splitlines() == [
        "WID   STARTED               STATUS  STATE  OWNER  SESSION  TITLE",
        f"审计  {STAMP}  DONE    -      -      -        <U+001B>[2J",
        f"W2    {STAMP}  FAILED  -      42     -        (late)",
    ]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\n\t\t\t\n"),
        CLEAN.replace("DONE", " done "),
    ],
    ids=["clean", "windows", "trimmed", "blank-rows", "typed"],
)
def test_a_table_reads_the_same_however_it_was_saved(on_file, saved):
    shown = on_file(saved, "show", "--json")
    assert (shown.returncode, shown.stderr) == (0, "")
    assert json.loads(shown.stdout)[1:] == [
        {
            "wid": "W2",
            "started_at": STAMP,
            "status": "FAILED",
            "tokens": {"proc": "42", "ws": "/srv/a", "fail": "timeout"},
        },
        {"wid": "W3", "started_at": STAMP, "status": "DONE", "tokens": {}},
    ]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.encode("utf-16"), "UTF-16"),
        (CLEAN.encode("utf-16-be"), "UTF-16"),
        (CLEAN.replace("\t", ","), "commas"),
        ("wid;started_at;status;extra\n" + CLEAN.replace("\t", ";"), "semicolons"),
        (CLEAN.replace("\t", "   "), "spaces"),
        (CLEAN.replace("\n", "\r"), "CR alone"),
        (f'"W1"\t"{STAMP}"\t"DONE"\t""\n', "in quotes"),
    ],
    ids=["utf-16", "utf-16-no-bom", "commas", "semicolons", "spaces", "cr", "quoted"],
)
def test_another_format_is_named_and_never_shown_as_empty(on_file, saved, cause):
    shown = on_file(saved, "show", "--json")
    assert (shown.returncode, shown.stdout) == (2, "")
    assert cause in shown.stderr


def test_show_names_a_line_that_it_cannot_read(on_file):
    shown = on_file(CLEAN + "W4\tsoon\n", "show", "--json")
    assert (shown.returncode, len(json.loads(shown.stdout))) == (1, 3)
    assert shown.stderr.startswith("t.tsv:4: REG-6: not a row: it has 2 of the 4")


def test_lint_goes_on_past_a_file_that_it_cannot_open(on_file):
    assert on_file(CLEAN, "lint").returncode == 0
    assert on_file(CLEAN * 2, "lint").returncode == 1
    linted = on_file(CLEAN * 2, "lint", "missing.tsv")
    assert (linted.returncode, linted.stderr) == (2, "muster: missing.tsv: No such file or directory\n")
    assert linted.stdout.splitlines()[0] == "t.tsv:4: REG-13: wid 'W1' already has a row, on line 1"


@pytest.mark.parametrize("command", ["show", "lint"])
def test_a_table_past_the_limit_is_refused(muster, tmp_path, command):
    with (tmp_path / "huge.tsv").open("wb") as file:
        file.truncate((512 << 20) + 1)
    refused = muster(command, "huge.tsv")
    assert (refused.returncode, refused.stderr) == (2, "muster: huge.tsv: a table may hold 512 MiB at most\n")


@pytest.mark.parametrize(
    ("line", "requirement", "cause"),
    [
        ("wid\tstarted_at\tstatus\textra", "REG-6", "header"),
        (f"W9\t{STAMP}\tPAUSED\t", "REG-6", "'PAUSED'"),
        (f"W9\t{STAMP}\tDONE\ttitle=caf\udce9", "REG-6", "not UTF-8"),
        (f"\t{STAMP}\tDONE\t", "REG-6", "wid is empty"),
        (f'"W9"\t"{STAMP}"\t"DONE"\t""', "REG-6", "quotes"),
        (f"W9,{STAMP},DONE,", "REG-6", "commas"),
        (f'W9\t{STAMP}\tDONE\t"sess=s1 title=a,b"', "REG-2", "quotes"),
        (f"W9\t{STAMP}\tDONE\t\rW10\t{STAMP}\tDONE\t", "REG-1", "CR"),
        (f"W9\t{STAMP}\tDONE\tsess=s1\xa0proc=1", "REG-16", "U+00A0"),
        (f"W9\t{STAMP}\tDONE\tstate=idle\0", "REG-16", "U+0000"),
        (f"../W9\t{STAMP}\tDONE\t", "REG-30", "not safe"),
        ("W9\t2026-02-31_00:00:00Z\tDONE\t", "REG-23", "started_at"),
        (f"W9\t{STAMP}\tDONE\tended_at=3/1/2026", "REG-23", "ended_at"),
        (f"W9\t{STAMP}\tDONE\tproc=0", "REG-18", "'0'"),
        (f"W9\t{STAMP}\tDONE\tpid=12abc", "REG-18", "'12abc'"),
        (f"W9\t{STAMP}\tDONE\tretries=two", "REG-20", "'two'"),
        (f"W9\t{STAMP}\tDONE\tproc=1 proc=2", "REG-25", "owner is unknown"),
        (f"W9\t{STAMP}\tDONE\tws=a workspace=b", "REG-15", "first wins"),
        (f"W9\t{STAMP}\tDONE\tbrief=set retries=9 in config proc=1", "REG-34", "'retries=9'"),
        (f"W9\t{STAMP}\tDONE\tbrief=please use report_to=x proc=1", "REG-34", "'report_to=x'"),
        (f"W9\t{STAMP}\tFAILED\tproc=1 fail=create: bad autodel=1", "REG-34", "'autodel=1'"),
    ],
)
def test_each_problem_has_its_line_requirement_and_cause(line, requirement, cause):
    [problem] = lint(parse_table((CLEAN + line).encode(errors="surrogateescape")))
    assert problem[:2] == (4, requirement)
    assert cause in problem.message
