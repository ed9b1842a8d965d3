"""The parts that the engine and the dispatcher share."""

import os
from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from muster.core.decisions import decision_table
from muster.core.engine.deliverables import read_report, reports_by_wid
from muster.core.engine.names import file_name
from muster.core.engine.receipts import report
from muster.core.engine.verdicts import judge
from muster.core.registry.row import Row, Status
from muster.core.registry.table import Table
from muster.runtime.logs import Log
from muster.runtime.results import find_deliverables

wids = st.text("ab-", min_size=1, max_size=4)
texts = st.lists(st.text() | st.sampled_from(["\n- status: OK\n", "\n- status: ERR\n", "\n## ", "../"])).map("".join)


def test_every_combination_of_evidence_has_a_rule_and_no_rule_is_dead():
    table = decision_table("verdict")
    used = set()
    for values in product(*table.evidence.values()):
        evidence = dict(zip(table.evidence, values, strict=True))
        rule = judge(**evidence)
        used.add(rule.name)
        if rule.then in ("finish", "fail", "retry"):
            assert evidence["owner"] != "other"
            assert evidence["session"] in ("ended", "absent")
            assert evidence["deliverable"] != "unknown"
            assert (rule.then == "finish") == (evidence["deliverable"] == "ok")
        if rule.then == "retry":
            assert (evidence["owner"], evidence["age"], evidence["retry"]) == ("own", "reached", "ready")
    assert used == {rule.name for rule in table.rules}


@given(st.sets(wids), wids)
def test_a_name_goes_to_the_longest_wid_that_it_fits(known, stem):
    fitting = [wid for wid in known if stem == wid or stem.startswith(f"{wid}-")]
    expected = {max(fitting, key=len): [f"{stem}.md"]} if fitting else {}
    assert reports_by_wid([f"{stem}.md", stem], known) == expected


@given(texts, texts, st.none() | texts)
def test_a_report_reads_back_as_its_turn_ended(brief, reply, error):
    text = report(Row("W1", "now", Status.RUNNING, ""), brief, reply, error)
    assert read_report("W1.md", text.encode()).outcome == ("ok" if error is None else "failed")


@given(texts, st.integers(1, 100))
def test_a_file_name_is_one_short_segment(text, times):
    name = file_name("W1-", text * times, ".md")
    assert name.startswith("W1-")
    assert name.endswith(".md")
    assert len(name.encode()) <= 255
    assert not {"/", "\\", "\0", "\n"} & set(name)


def test_a_pipe_is_no_report_and_does_not_block(tmp_path):
    os.mkfifo(tmp_path / "W1.md")
    assert find_deliverables(tmp_path, Table(b"W1\n"), ["W1"])["W1"].outcome == "none"


def test_a_log_folds_its_lines_and_rotates(tmp_path):
    log = Log(tmp_path / "logs/a.log", max_bytes=40)
    log.write(0, "one\nforged \ud83d", "two")
    log.write(1000, "three")
    assert (tmp_path / "logs/a.log.1").read_text() == "1970-01-01_00:00:00Z one forged ?\n1970-01-01_00:00:00Z two\n"
    assert (tmp_path / "logs/a.log").read_text() == "1970-01-01_00:00:01Z three\n"
