"""The steps of the dispatcher, frames and supervisor profiles refuse, as they load, what would go unjudged."""

import json

import pytest

from muster_conformance.catalogue.cases import load_cases
from muster_conformance.errors import SuiteError


@pytest.fixture
def load(tmp_path):
    def load_step(step):
        case = {"id": "frames/mine", "requirements": ["FRM-1"], "steps": [step]}
        (tmp_path / "mine.json").write_text(json.dumps({"format": 1, "cases": [case]}))
        return load_cases([tmp_path / "mine.json"])

    return load_step


@pytest.mark.parametrize(
    ("do", "fields", "complaint"),
    [
        ("dispatcher.session", {"state": "idle"}, "`id` or `of`"),
        ("dispatcher.session", {"id": "session-1", "of": "W1"}, "`id` would be ignored"),
        ("dispatcher.session", {"id": "session-1", "fields": {"parent": "session-2"}}, "no field 'parent'"),
        ("dispatcher.http", {"request": "/health"}, "a method and a path"),
        ("dispatcher.http", {"request": "POST /spawn", "json": {}, "text": "{"}, "`text` would be ignored"),
        ("dispatcher.http", {"request": "GET /health", "expect": {"body": None}}, "no field 'body'"),
        ("frames.feed", {"stream": [{}, {"txet": "a"}]}, r"stream\[1\]: .*txet"),
        ("frames.feed", {"stream": [{"txet": "${saved}"}]}, "txet"),
        ("frames.feed", {"stream": ["text"]}, r"stream\[0\]"),
        ("frames.feed", {"stream": [{"hex": "0g"}]}, "hexadecimal"),
        ("frames.feed", {"stream": [{"hex": "00", "keep": 1}]}, "`keep` would be ignored"),
        ("frames.feed", {"stream": [{"body": "{}", "text": "a"}]}, "`text` would be ignored"),
        ("frames.feed", {"stream": [{"without": "seq"}]}, "`without` would be ignored"),
        ("frames.feed", {"stream": [], "free": True, "error": "closed"}, "`error` would be ignored"),
        ("frames.feed", {"stream": [], "error": {"$not": {"$any": ["closd"]}}}, "closd"),
        ("frames.feed", {"stream": [], "error": {"$oneOf": ["closed"]}}, "oneOf"),
        ("frames.feed", {"stream": [], "side": "host"}, "host"),
        ("frames.write", {"message": {}, "text": "a"}, "`text` would be ignored"),
        ("frames.write", {"refused": ["too-long"], "compact": True}, "`compact` would be ignored"),
        ("frames.write", {"expect": {"date": None}}, "no field 'date'"),
        ("frames.sent", {"data": "", "expect": [{"sequence": None}]}, "no field 'sequence'"),
        ("supervisor.stage", {"times": {"stage": 20}}, "'stage' is not one of"),
        ("supervisor.cue", {"act": "crash", "status": 3}, "`status` would be ignored"),
        ("supervisor.send", {"stream": [{"mesage": {}}]}, "mesage"),
        ("supervisor.hear", {"expect": [{"kind": None}]}, "no field 'kind'"),
        ("supervisor.until", {"states": ["Idle"]}, "'Idle' is not one of"),
        ("supervisor.until", {"expect": {"ended": [{"reply": None}]}}, "no field 'reply'"),
        ("supervisor.process", {"expect": {"state": "gone"}}, "no field 'state'"),
        ("supervisor.process", {"expect": {"record": {"secret": None}}}, "no field 'secret'"),
        ("supervisor.process", {"expect": {"$not": {"status": "alive"}}}, "not' is not one of"),
        ("supervisor.pause", {"ms": 1, "state": "BUSY"}, "'BUSY' is not one of"),
        ("supervisor.pause", {"ms": 1, "state": "IDLE", "steps": [{"do": "sned"}]}, r"steps\[0\]: 'sned'"),
        ("supervisor.leaks", {"steps": [{"do": "supervisor.until", "expect": {"stat": None}}]}, "no field 'stat'"),
    ],
)
def test_a_mistake_is_refused_with_its_place(load, do, fields, complaint):
    with pytest.raises(SuiteError, match=f"mine.json: case frames/mine: .*{complaint}"):
        load({"do": do, **fields})


def test_a_variable_may_stand_for_a_piece_or_for_one_of_its_fields(load):
    assert load({"do": "frames.feed", "stream": ["${piece}", {"times": "${count}"}, {"hex": "00${rest}"}]})
