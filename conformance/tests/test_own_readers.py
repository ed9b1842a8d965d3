"""Fuzzes what Muster itself reads from others: tables, frames and adapters' replies.

Each test makes a fixed number of tries. MUSTER_FUZZ_SECONDS makes it go on for that long instead.
"""

import json
import os
import random
import struct
import time
from itertools import count, takewhile
from xml.etree import ElementTree

import pytest
from click import unstyle

from muster import Refusal, parse_table
from muster.core import edits
from muster.core.connection import Connection
from muster.core.registry.lint import lint
from muster.core.registry.ownership import Process, own_rows
from muster.core.registry.summary import summarise
from muster_conformance.adapters.adapter import Adapter
from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import load_cases
from muster_conformance.judging.judge import Judge
from muster_conformance.judging.results import Run
from muster_conformance.reports.junit import junit
from muster_conformance.reports.terminal import report
from muster_tools.options import REFERENCE_ADAPTER

SECONDS = float(os.environ.get("MUSTER_FUZZ_SECONDS", 0))
PIECES = [
    *(bytes([byte]) for byte in b'\t\n\r =\0\xff\x80"\\[]{}:,-9eZ'),
    b"\xef\xbb\xbf",
    b"\\ud800",
    b"1e999",
    b"9" * 5000,
]
VALUES = [None, True, 0, -1, 2**70, 1.5, "", "x", "\ud800", "\0/../\n", "${dir}", [], [None], [{}], {}, {"$any": 1}]


@pytest.fixture
def chance():
    return random.Random(os.environ.get("MUSTER_FUZZ_SEED", 1))


def tries(usual):
    deadline = time.monotonic() + SECONDS
    return takewhile(lambda _: time.monotonic() < deadline, count()) if SECONDS else range(usual)


def damaged(data, chance):
    for _ in range(chance.randint(1, 4)):
        at, other = chance.randrange(len(data) + 1), chance.randrange(len(data) + 1)
        piece = chance.choice([b"", chance.choice(PIECES), data[other : other + chance.randrange(40)]])
        data = data[:at] + piece + data[at + chance.choice([0, 0, 1, 7]) :]
    return data


def test_any_table_is_read_linted_and_edited_without_loss(chance):
    me = Process(7)
    seed = "A\t2026-03-01_12:00:00Z\tRUNNING\tproc=7 state=idle brief=核对 a=1\r\n".encode()
    seed += b" B \t2026-02-28_23:59:59\tdone\nC\tx\n"
    for _ in tries(3000):
        table = parse_table(data := damaged(seed, chance))
        list(lint(table))
        assert summarise(own_rows(table, me)).total <= len(table.rows)
        assert [row for _, _, row in table.numbered() if row] == table.rows
        for row in table.rows:
            try:
                after = edits.move_row(table, row.wid, "fail", me, 0, "a reason").to_bytes()
            except Refusal:
                continue
            assert sum(old != new for old, new in zip(data.split(b"\n"), after.split(b"\n"), strict=True)) == 1
            kept = {key: value for key, value in row.tokens.items() if key not in ("state", "fail", "ended_at")}
            assert parse_table(after).find(row.wid).tokens.items() >= kept.items()


def test_any_stream_decodes_the_same_however_it_is_split(chance):
    sender = Connection("w", "worker")
    frames = [
        sender.send("ready", token="t"),
        sender.send("event", "r", kind="k", data={"汉": [1, -2.5e3, "\n", None]}),
    ]

    def received(*chunks):
        receiver = Connection("w", "supervisor")
        messages = [message for chunk in chunks for message in receiver.feed(chunk)]
        return messages, receiver.failure and receiver.failure.code

    for _ in tries(3000):
        body = damaged(frames[1][4:], chance)
        stream = chance.choice([frames[0] + struct.pack(">I", len(body)) + body, damaged(b"".join(frames), chance)])
        at = chance.randrange(len(stream) + 1)
        assert received(stream) == received(stream[:at], stream[at:])


def spoiled(value, chance):
    """The JSON value with one part replaced."""
    if isinstance(value, dict | list) and value and chance.random() < 0.9:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = spoiled(value[key], chance)
        return value
    return chance.choice(VALUES)


def test_no_reply_can_break_the_runner(chance, monkeypatch):
    parse = Adapter._parse

    def parse_spoiled(adapter, line):
        message = json.loads(line)
        part = "args" if "call" in message else "result"
        if message.get(part) and "protocol" not in message[part] and chance.random() < 0.3:
            message[part] = spoiled(message[part], chance)
            line = json.dumps(message).encode()
        return parse(
            adapter, damaged(line, chance) if chance.random() < 0.002 and hasattr(adapter, "greeting") else line
        )

    monkeypatch.setattr(Adapter, "_parse", parse_spoiled)
    cases = load_cases(only=[] if SECONDS else ["registry", "engine", "frames"])
    with Launcher(REFERENCE_ADAPTER, timeout=60) as launcher, Judge(launcher, strict=True) as judge:
        launcher.timeout = 2
        results = [judge.judge(chance.choice(cases))[0] for _ in tries(150)]
    run = Run(adapter=judge.greeting, command=[], strict=True, seconds=0, cases=results)
    assert {"passed", "failed", "error"} <= run.counts.keys()
    assert all(line.isprintable() for line in unstyle("\n".join(report(run))).split("\n"))
    ElementTree.fromstring(junit(run))
