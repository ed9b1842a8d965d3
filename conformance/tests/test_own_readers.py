"""Nothing that Muster reads from others can break it: no table, no frame and no adapter's reply."""

import json
import struct
from itertools import count
from unittest.mock import patch
from xml.etree import ElementTree

from click import unstyle
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from muster import Refusal, parse_table
from muster.core import edits
from muster.core.connection import Connection
from muster.core.registry.lint import lint
from muster.core.registry.ownership import Process, own_rows
from muster.core.registry.summary import summarise
from muster_conformance.adapters.adapter import Adapter
from muster_conformance.adapters.launcher import REFERENCE_ADAPTER, Launcher
from muster_conformance.catalogue.cases import load_cases
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import Run
from muster_conformance.reports.junit import junit
from muster_conformance.reports.terminal import report

ME = Process(7)
TABLE = "A\t2026-03-01_12:00:00Z\tRUNNING\tproc=7 state=idle brief=核对 a=1\r\n B \t2026-02-28_23:59:59\tdone\nC\tx\n"
PIECES = [b"", *(bytes([byte]) for byte in b'\t\n\r =\0\xff\x80"\\[]{}:,-9eZ'), b"\xef\xbb\xbf", b"\\ud800", b"1e999"]
VALUES = [None, True, 0, -1, 2**70, 1.5, "", "x", "\ud800", "\0/../\n", "${dir}", [], [None], [{}], {}, {"$any": 1}]

splices = st.tuples(st.integers(0, 400), st.sampled_from([0, 1, 7]), st.sampled_from([*PIECES, b"9" * 5000]))
damage = st.lists(splices, min_size=1, max_size=4)


def damaged(data, splices):
    for at, removed, piece in splices:
        at %= len(data) + 1
        data = data[:at] + piece + data[at + removed :]
    return data


class EditedTable(RuleBasedStateMachine):
    """People damage a table while a process adds and changes its rows."""

    @initialize()
    def begin(self):
        self.table = parse_table(TABLE.encode())

    @rule(splices=damage)
    def edit_by_hand(self, splices):
        self.table = parse_table(damaged(self.table.to_bytes(), splices))

    @rule(wid=st.sampled_from("ABCD"), title=st.text(max_size=3))
    def add(self, wid, title):
        before = self.table
        try:
            self.table = edits.add_row(before, wid, {"title": title}, ME, 0)
        except Refusal:
            assert wid.lower() in {taken.lower().partition("-")[0] for taken in before.occupied_wids()}
        else:
            assert self.table.to_bytes().startswith(before.to_bytes())
            assert self.table.rows == [*before.rows, self.table.find(wid)]

    @precondition(lambda self: own_rows(self.table, ME))
    @rule(which=st.integers(0, 3))
    def fail(self, which):
        before, rows = self.table, own_rows(self.table, ME)
        row = rows[which % len(rows)]
        try:
            self.table = edits.move_row(before, row.wid, "fail", ME, 0, "a reason")
        except Refusal:
            assert edits.is_terminal(row.status) or row.wid in before.repeated_wids
        else:
            lines = zip(before.to_bytes().split(b"\n"), self.table.to_bytes().split(b"\n"), strict=True)
            assert sum(old != new for old, new in lines) == 1
            kept = {key: value for key, value in row.tokens.items() if key not in ("state", "fail", "ended_at")}
            assert self.table.find(row.wid).tokens.items() >= kept.items()

    @invariant()
    def is_read_alike_in_every_way(self):
        assert [row for _, _, row in self.table.numbered() if row] == self.table.rows
        assert summarise(own_rows(self.table, ME)).total <= len(self.table.rows)
        assert all(problem.message for problem in lint(self.table))


TestEditedTable = EditedTable.TestCase
TestEditedTable.settings = settings(max_examples=100, stateful_step_count=15)


@settings(max_examples=500)
@given(damage, st.booleans(), st.integers(0, 300))
def test_any_stream_decodes_the_same_however_it_is_split(splices, keeps_its_headers, at):
    sender = Connection("w", "worker")
    ready = sender.send("ready", token="t")
    event = sender.send("event", "r", kind="k", data={"汉": [1, -2.5e3, "\n", None]})
    body = damaged(event[4:], splices)
    stream = ready + struct.pack(">I", len(body)) + body if keeps_its_headers else damaged(ready + event, splices)

    def received(*chunks):
        receiver = Connection("w", "supervisor")
        return [message for chunk in chunks for message in receiver.feed(chunk)], receiver.failure

    assert received(stream) == received(stream[:at], stream[at:])


def spoiled(value, path, wrong):
    """Replaces the part of a JSON value to which a path of numbers leads."""
    if not (path and value and isinstance(value, dict | list)):
        return wrong
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = keys[path[0] % len(keys)]
    value[key] = spoiled(value[key], path[1:], wrong)
    return value


def test_no_reply_can_break_the_runner():
    cases, parse, results = load_cases(only=["registry", "engine", "frames"]), Adapter._parse, []
    spoilings = st.tuples(st.lists(st.integers(0, 9), min_size=1, max_size=4), st.sampled_from(VALUES))

    @settings(max_examples=150)
    @given(st.integers(0, len(cases) - 1), st.dictionaries(st.integers(0, 5), spoilings), st.integers(0, 99), damage)
    def judge_spoiled(which, spoiling_by_number, number_to_damage, splices):
        numbers = count()

        def parse_spoiled(adapter, line):
            message = json.loads(line)
            part = "args" if "call" in message else "result"
            if hasattr(adapter, "greeting") and message.get(part):
                if (number := next(numbers)) in spoiling_by_number:
                    message[part] = spoiled(message[part], *spoiling_by_number[number])
                line = json.dumps(message).encode()
                line = damaged(line, splices) if number == 99 - number_to_damage else line
            return parse(adapter, line)

        with patch.object(Adapter, "_parse", parse_spoiled):
            results.append(judge.judge(cases[which])[0])

    with Launcher(REFERENCE_ADAPTER, timeout=60) as launcher, Judge(launcher, strict=True) as judge:
        launcher.timeout = 2
        judge_spoiled()
    run = Run(adapter=judge.greeting, command=[], strict=True, seconds=0, cases=results)
    assert {"passed", "failed", "error"} <= {result.outcome for result in run.cases}
    assert all(line.isprintable() for line in unstyle("\n".join(report(run))).split("\n"))
    ElementTree.fromstring(junit(run))
