"""The compiled expressions read exactly what lark reads from the same grammar."""

import re

import lark
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.lark import from_lark

from muster import parse_table
from muster.core import grammar
from muster.core.registry import tokens
from muster.core.registry.diagnosis import why_unreadable

VALUES = ["blank", "stamp", "pid", "count", "safe_wid", "safe_key", "folded"]
PARSER = grammar.parser("registry", "row", "extra", *VALUES)

PIECES = [
    *"\t\t\t   ==aZ09_-:\r\x1c\x85\xa0\u2028\ufeff汉🐝ſ",
    "RUNNING",
    "done",
    "Failed",
    "ſtopped",
    "2026-01-01_00:00:00",
]
noise = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@st.composite
def near(draw, rule):
    """Text of the rule, often with a little damage."""
    text = draw(from_lark(PARSER, start=rule))
    at = draw(st.integers(0, len(text)))
    return text[:at] + draw(st.sampled_from(["", *PIECES]) | st.just("")) + text[at + draw(st.integers(0, 1)) :]


def by_lark(rule, text):
    try:
        return PARSER.parse(text, start=rule)
    except lark.UnexpectedInput:
        return None


def terminals(tree):
    return {token.type: str(token) for token in tree.scan_values(lambda _: True)}


def columns(tree):
    found = terminals(tree)
    status = "FAILED" if found["STATUS"][0] in "fF" else found["STATUS"].upper()
    return found["WID"], found["STARTED_AT"], status, found.get("EXTRA", "")


@settings(max_examples=300)
@given(st.lists(near("row") | noise, max_size=4))
@example(["W1\tt\tDONE", " W 1 \t t \t failed x \t\t", "W1\tt\tDONE x\t", "\tt\tDONE\t"])
def test_rows_agree(lines):
    expected = [columns(tree) for line in lines if (tree := by_lark("row", line))]
    table = parse_table("".join(f"\n{line}\r" for line in lines).encode())
    assert [row.columns for row in table.rows] == expected
    assert [row.columns for _, _, row in table.numbered() if row] == expected
    assert all(why_unreadable(line) for _, line, row in table.numbered() if not row)


@settings(max_examples=300)
@given(near("extra") | noise)
def test_tokens_agree(extra):
    found = map(terminals, PARSER.parse(extra, start="extra").find_data("token"))
    expected = [(token["KEY"], token.get("VALUE", "")) for token in found]
    assert tokens.pairs(extra) == expected
    for key, _ in expected:
        assert tokens.pattern_of(key).findall(extra) == [value for other, value in expected if other == key]


@pytest.mark.parametrize("rule", VALUES)
@settings(max_examples=50)
@given(data=st.data())
def test_values_agree(rule, data):
    text = data.draw(near(rule) | noise)
    assert bool(grammar.pattern(rule).fullmatch(text)) == bool(by_lark(rule, text))


@pytest.mark.parametrize(
    ("source", "accepted", "refused"),
    [
        ("top: UTC\nUTC: /z/i", ["z", "Z"], ["z/", ""]),
        (
            'top: (A | B)+\n   | C? A*\nA: "a."\nB: "b"i\nC: DIGIT+\nDIGIT: "0".."9"',
            ["a.B", "", "12a.a."],
            ["ax"],
        ),
    ],
)
def test_the_expressions_mean_what_lark_means_by_a_grammar(source, accepted, refused):
    top = re.compile(grammar.build_expressions(source).by_name["top"])
    assert [text for text in accepted + refused if top.fullmatch(text)] == accepted


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"W1", "it has 1 of the 4 .*; see character 3"),
        (b"W1\t \tDONE", "its started_at is empty; see character 5"),
        (b"W1\tt\t", "its status is empty; see character 6"),
        (b"W1\tt\tRUNNING2\ta=1", "its status 'RUNNING2' is not .*; see character 13"),
    ],
)
def test_an_unreadable_line_is_told_where_it_leaves_the_grammar(line, cause):
    assert re.fullmatch(cause, why_unreadable(line))
