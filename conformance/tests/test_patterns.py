import pytest
from hypothesis import given
from hypothesis import strategies as st

from muster_conformance.errors import SuiteError
from muster_conformance.scenes.patterns import difference, fits
from muster_conformance.scenes.templates import fill, literal


@pytest.mark.parametrize(
    ("pattern", "fitting", "other"),
    [
        ({"a": 1}, {"a": 1, "b": 2}, {"a": True}),
        ({"a": None}, {}, {"a": ""}),
        ({}, {"a": 1}, None),
        ([1, 2], [1, 2.0], [1, 2, 3]),
        ({"$any": [1, None]}, None, 2),
        ({"$all": [{"a": 1}, {"b": 2}]}, {"a": 1, "b": 2}, {"a": 1}),
        ({"$not": None}, 0, None),
        ({"$exactly": {"a": 1}}, {"a": 1, "b": None}, {"a": 1, "b": 2}),
        ({"$regex": "a.b"}, "a\nb", "a\nb\n"),
        ({"$regex": "1"}, "1", 1),
        ({"$between": [1, 2]}, 2, 3),
        ({"$contains": ["a", "c"]}, "abc", "ab"),
        ({"$contains": [1, 1]}, [1, 2, 1], [1, 2]),
        ({"$unordered": [{}, {"a": 1}]}, [{"a": 1}, {"a": 2}], [{"a": 2}, {"a": 3}]),
        ({"$each": {"a": 1}}, [{"a": 1}, {"a": 1}], [{"a": 1}, {}]),
    ],
)
def test_a_pattern_tells_two_values_apart(pattern, fitting, other):
    assert fits(pattern, fitting)
    assert not fits(pattern, other)


def test_a_difference_says_where_and_what():
    found = difference({"rows": [{"wid": {"$any": ["W1", None]}}]}, {"rows": [{"wid": "W\ufeff1"}]}, "result")
    assert found == 'result.rows[0].wid: expected "W1" or nothing, got "W<U+FEFF>1"'


def test_a_misspelt_operator_is_no_silent_pass():
    with pytest.raises(SuiteError, match=r"\$anny"):
        fits({"$anny": [1]}, 1)


def test_a_lone_variable_keeps_its_type():
    assert fill({"a": "${pid}", "k${pid}": ["${ab*2}${pid}"]}, {"pid": 7}) == {"a": 7, "k7": ["abab7"]}


@given(st.lists(st.sampled_from([b"$", b"{", b"}", b"pid", b"\xff", b"*2", "汉".encode()])).map(b"".join))
def test_a_literal_stands_for_its_bytes(data):
    assert fill(literal(data), {"pid": 7}).encode(errors="surrogateescape") == data
