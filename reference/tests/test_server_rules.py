"""The server's pure rules: places, names, replies and tools."""

import json
from itertools import islice

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muster import Refusal, parse_table
from muster.core.registry.wids import clash, is_safe
from muster.core.server import delegation, names, replies, tools


@given(st.integers(1, 3), st.lists(st.integers(0, 20), max_size=12), st.randoms())
def test_parents_that_wait_for_their_children_always_finish_and_keep_to_the_cap(cap, choices, chance):
    ancestors = {}
    for number, choice in enumerate(choices):
        parent = [None, *ancestors][choice % (number + 1)]
        ancestors[f"W{number}"] = (parent, *ancestors[parent]) if parent else ()
    unstarted, at_work = set(ancestors), []
    while unstarted or at_work:
        places = delegation.Places(cap, [(wid, ancestors[wid]) for wid in chance.sample(at_work, len(at_work))])
        spawned = [wid for wid in sorted(unstarted) if set(ancestors[wid]) <= set(at_work)]
        may_start = [wid for wid in spawned if places.has_room(wid, ancestors[wid])]
        may_end = [wid for wid in at_work if not any(wid in ancestors[other] for other in [*unstarted, *at_work])]
        assert may_start or may_end
        if (wid := chance.choice(may_start + may_end)) in may_start:
            unstarted.remove(wid)
            at_work.append(wid)
        else:
            at_work.remove(wid)
        assert len(set(at_work).difference(*(ancestors[wid] for wid in at_work))) <= cap


WIDS = st.builds(
    lambda start, rest: (start + rest)[:64],
    st.sampled_from(["a", "A", "a" * 55, "a" * 63]),
    st.text("a-_23", max_size=5),
)


@given(WIDS, st.lists(WIDS, max_size=8))
def test_every_wid_that_is_offered_can_be_had(wid, taken):
    table = parse_table("".join(f"{each}\t2026-03-01_12:00:00Z\tDONE\t\n" for each in taken).encode())
    for offer in islice(names.alternatives(wid, names.relatives(table, wid)), 3):
        assert is_safe(offer)
        assert [other for other in taken if clash(offer, other)] == []


@pytest.mark.parametrize(
    ("wid", "taken", "offer"),
    [
        ("fix-login", ["fix"], "fix_login"),
        ("fix", ["fix-login"], "fix_2"),
        ("fix_2", ["fix", "fix_2"], "fix_3"),
        ("task_2", ["task_1", "task_2"], "task_2_2"),
    ],
)
def test_the_wid_that_is_offered_is_like_the_one_wanted(wid, taken, offer):
    assert next(names.alternatives(wid, taken)) == offer


def test_a_reply_is_cut_only_past_its_limit_and_keeps_both_ends():
    assert replies.cut("abcd", 4, "F") == "abcd"
    assert replies.cut("abcde", 4, "F") == "ab\n[cut here; the whole text is in F]\nde"
    assert [replies.share_of(workers) for workers in (1, 5, 10, 200, 1000)] == [8000, 8000, 4000, 200, 200]


@pytest.mark.parametrize("tool", tools.TOOLS.values(), ids=tools.TOOLS)
def test_a_tools_schema_is_valid_and_describes_just_its_arguments(tool):
    schema = json.loads(json.dumps(tool.schema()))
    jsonschema.Draft202012Validator.check_schema(schema)
    assert set(schema["properties"]) == set(tool.fields)
    assert all(isinstance(field["type"], str) for field in schema["properties"].values())


@pytest.mark.parametrize(
    ("tool", "arguments", "advice"),
    [
        ("spawn_worker", {"wid": "W1"}, "The whole task"),
        ("spawn_worker", {"wid": "W1", "brief": " "}, "The whole task"),
        ("spawn_worker", {"wid": 1, "brief": "x"}, "A name never used before"),
        ("spawn_worker", {"wid": "W1", "task": "x"}, "only wid, brief, title"),
        ("spawn_worker", {"wid": "W1", "brief": "x", "report_to": "W0"}, "is spelt reportTo"),
        ("wait_for_workers", {"wids": "W1"}, 'such as ["fix_login"]'),
        ("wait_for_workers", {"wids": []}, 'such as ["fix_login"]'),
        ("wait_for_workers", {"wids": ["W1"] * 1001}, "<= 1000"),
        ("wait_for_workers", {"wids": ["W1"], "timeoutSeconds": -1}, "in seconds"),
        ("stop_worker", {"wid": "W1", "reason": "x" * 1001}, "up to 1,000 characters"),
        ("list_workers", ["all"], "a JSON object"),
    ],
)
def test_wrong_arguments_are_refused_with_how_to_mend_them(tool, arguments, advice):
    with pytest.raises(Refusal) as refused:
        tools.tool_named(tool).read(arguments)
    assert refused.value.code == "bad-input"
    assert advice in str(refused.value)
