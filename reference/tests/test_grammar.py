"""The compiled expressions read exactly what lark reads from the same grammar."""

import lark
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.lark import from_lark

from muster import parse_table
from muster.core import grammar, spec
from muster.core.registry import tokens

VALUES = ["blank", "stamp", "pid", "count", "safe_wid", "safe_key", "folded"]
PARSER = lark.Lark(spec.grammar_source("registry"), parser="lalr", start=["row", "extra", *VALUES])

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
