"""Any bytes are a table, and an edit leaves the rest of them alone."""

import ast
import copy
import pickle
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import muster.core
from muster import Refusal, Row, Status, parse_table
from muster.core import edits
from muster.core.registry.lint import lint
from muster.core.registry.ownership import Process, is_own, own_rows, owner_of
from muster.core.registry.text import fold
from muster.core.registry.wids import TakenWids

NOW = 1_772_366_400_000
ME = Process(7)
PIECES = b"\n|\r\n|\t| |\xef\xbb\xbf|\xff|X1|X2\tt\tRUNNING\t|X3\tt\tdone|proc=7|\xe6\xb1\x89".split(b"|")
any_bytes = st.binary() | st.lists(st.sampled_from(PIECES)).map(b"".join)


@given(any_bytes)
def test_any_bytes_come_back(data):
    table = parse_table(data)
    assert [row for _, _, row in table.numbered() if row] == table.rows
    assert all(table.find(row.wid).wid == row.wid for row in table.rows)
    assert all(1 <= problem.line <= data.count(b"\n") + 1 for problem in lint(table))
    assert table.to_bytes() == data


@given(any_bytes, any_bytes, st.text())
def test_an_edit_changes_one_line(before, after, text):
    before, after = before + b"\n", b"\n" + after
    table = parse_table(before + b"Wanted\tt\tRUNNING\tproc=7" + after)
    table = edits.set_tokens(table, "Wanted", {"title": text}, ME)
    table = edits.move_row(table, "Wanted", "fail", ME, NOW, text)
    data = table.to_bytes()
    assert data.startswith(before)
    assert data.endswith(after)
    assert data.count(b"\n") == (before + after).count(b"\n")
    assert table.find("Wanted").tokens.keys() <= {"proc", "title", "fail", "ended_at"}
    assert table.find("Wanted").get("title") == (fold(text) or None)


def test_a_row_is_a_value():
    made = Row("W1", "t", Status.FAILED, "a=1\tb\r")
    [read] = parse_table(b" W1\tt\tfailed (twice)\ta=1\tb\r\r\n").rows
    assert len({made, read, copy.deepcopy(read), pickle.loads(pickle.dumps(read))}) == 1
    encoded = msgspec.json.encode(read)
    assert encoded == b'{"wid":"W1","started_at":"t","status":"FAILED","extra":"a=1\\tb\\r"}'
    assert msgspec.json.decode(encoded, type=Row) == made
    with pytest.raises(AttributeError):
        read.wid = "W2"


@pytest.mark.parametrize(
    "change",
    [
        *({"wid": wid} for wid in ("X\nW2", "", " W1", "W1\tt\tDONE")),
        *({"started_at": stamp} for stamp in ("", "t ", "t\tDONE")),
        *({"status": status} for status in ("PAUSED", "done", "FAILED_x")),
        *({"extra": extra} for extra in ("a=1\nW2\tt\tDONE\t", "\ud800")),
    ],
    ids=ascii,
)
def test_columns_that_would_not_be_read_back_make_no_row(change):
    with pytest.raises(Refusal, match="do not make a row"):
        Row(**{"wid": "W1", "started_at": "t", "status": Status.DONE, "extra": ""} | change)


def test_rows_are_whole_across_pages():
    lines = [f"W{n}\tt{n}\tDONE\ttitle={'汉' * (n % 90)}\r\n" if n % 7 else "junk\n" for n in range(3000)]
    rows = parse_table("".join(lines).encode()).rows
    assert ["\t".join(row.columns) + "\r\n" for row in rows] == [line for line in lines if line != "junk\n"]


def test_many_rows_are_replaced_in_one_pass_with_their_padding_and_spelling():
    table = parse_table(b" A \t t \t failed_x \r\nB\tt\tRUNNING\tk=1\nB\tjunk\nC\tt\tRUNNING\t")
    vanished = Row("D", "t", Status.DONE, "")
    table = table.replace(edits.with_tokens(table.rows[0], {"k": "2"}), Row("B", "u", Status.DONE, ""), vanished)
    assert table.to_bytes() == b" A \t t \t failed_x \tk=2\r\nB\tu\tDONE\t\nB\tjunk\nC\tt\tRUNNING\t"


def test_a_change_that_changes_nothing_gives_the_same_table():
    table = parse_table(b"W1\tt\tRUNNING\tproc=7 state=idle\n")
    assert edits.set_tokens(table, "W1", {"state": "idle"}, ME) is table


@pytest.mark.parametrize(
    ("extra", "allowed"), [("", True), ("pid=-", True), ("proc=7", False), ("pid=7", False), ("proc=x", False)]
)
def test_a_writer_with_no_pid_changes_only_rows_with_no_owner(extra, allowed):
    table = parse_table(f"W1\tt\tRUNNING\t{extra}\n".encode())
    if allowed:
        assert edits.set_tokens(table, "W1", {"a": "1"}, None).find("W1").get("a") == "1"
    else:
        with pytest.raises(Refusal, match="may not change it"):
            edits.set_tokens(table, "W1", {"a": "1"}, None)


@pytest.mark.parametrize("key", ["proc", "pid", "inst", "ended_at", "fail", "", "a b", "a=b", "a\nb"])
def test_reserved_and_unsafe_keys_are_refused(key):
    with pytest.raises(Refusal) as refusal:
        edits.add_row(parse_table(b""), "W1", {key: "1"}, ME, NOW)
    assert refusal.value.code == "bad-value"


@pytest.mark.parametrize(("inst", "seen", "own"), [("7:a", "7:a", True), ("7:b", "7:b", False), ("8:b", "", True)])
def test_inst_counts_only_when_it_names_the_owner(inst, seen, own):
    row = Row("W1", "t", Status.RUNNING, f"proc=7 inst={inst}")
    assert owner_of(row) == Process(7, seen)
    assert is_own(row, Process(7, "7:a")) == own


def test_the_core_reaches_no_clock_or_file_through_an_allowed_import():
    impure = {"open", "print", "input", "now", "today", "utcnow", "__import__"}
    for file in Path(muster.core.__file__).parent.rglob("*.py"):
        called = [node.func for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Call)]
        assert not impure & {getattr(func, "attr", getattr(func, "id", "")) for func in called}, file


short_wids = st.from_regex("[aA1][aA1-]{0,3}", fullmatch=True)


@given(st.lists(short_wids), st.lists(short_wids, max_size=3), st.sampled_from(["\tt\tDONE\t\n", " \r\n"]))
def test_a_wid_is_taken_if_its_reports_could_be_mistaken_for_anothers(old, wanted, rest_of_line):
    taken = TakenWids(parse_table("".join(f" {wid}{rest_of_line}" for wid in old).encode()), wanted)
    for wid in wanted:
        stems = [sorted((f"{wid}-".lower(), f"{other}-".lower())) for other in old]
        if any(longer.startswith(shorter) for shorter, longer in stems):
            with pytest.raises(Refusal, match=r"share files with|already in the table") as refusal:
                taken.take(wid)
            assert any(repr(other) in str(refusal.value) for other in old)
        else:
            taken.take(wid)
            old.append(wid)


def test_rows_are_found_and_replaced_on_every_page():
    table = parse_table(b"".join(b"W%d\tt\tRUNNING\tproc=%d\r\n" % (n, n % 9) for n in range(9000))[:-2])
    own = own_rows(table, Process(8))
    assert [row.wid for row in own] == [f"W{n}" for n in range(8, 9000, 9)]
    after = table.replace(*(edits.with_tokens(row, {"proc": "9"}) for row in own))
    assert after.to_bytes() == table.to_bytes().replace(b"proc=8", b"proc=9")
