"""Failures are grouped by their likely cause, and the worst cause comes first."""

import pytest

from muster_conformance.judging.diagnosis import diagnose
from muster_conformance.judging.results import Result
from muster_conformance.judging.signatures import Signature
from muster_conformance.judging.slips import likely_slip


def result(name, *cited, outcome="failed", **fields):
    return Result(id=f"registry/{name}", profile="registry", requirements=list(cited), outcome=outcome, **fields)


def causes_of(*results, known=()):
    found = diagnose(results, known=known)
    return [(cause.requirement, [name.removeprefix("registry/") for name in cause.cases]) for cause in found]


def test_harm_in_the_ports_own_use_comes_first_and_a_should_last():
    ranked = causes_of(
        result("cosmetic", "REG-44"),
        result("tokens/owner/hex", "REG-18"),
        result("stall", "REG-5"),
        result("wrong-verdict", "REG-41"),
        result("data-lost", "REG-43"),
        result("shape", "REG-7", outcome="error", breaks_protocol=True),
    )
    assert [requirement for requirement, _ in ranked] == ["", "REG-43", "REG-41", "REG-5", "REG-18", "REG-44"]


def test_a_case_of_two_requirements_is_put_down_to_the_one_that_fails_by_itself():
    assert causes_of(result("both", "REG-43", "REG-41"), result("one", "REG-41")) == [("REG-41", ["one", "both"])]


@pytest.mark.parametrize(("outcome", "causes"), [("failed", 1), ("skipped", 1), ("passed", 2)])
def test_a_known_fault_explains_other_failures_unless_a_case_that_passes_speaks_against_it(outcome, causes):
    known = [Signature("fault", "REG-5", frozenset({"registry/own", "registry/other", "registry/witness"}))]
    results = result("own", "REG-5"), result("other", "REG-43"), result("witness", "REG-5", outcome=outcome)
    assert len(causes_of(*results, known=known)) == causes


def test_a_known_fault_is_not_suspected_while_its_own_requirement_holds():
    known = [Signature("fault", "REG-5", frozenset(f"registry/{name}" for name in ["own", *"abcd"]))]
    results = result("own", "REG-5", outcome="passed"), *(result(name, "REG-43") for name in "abcd")
    assert causes_of(*results, known=known) == [("REG-43", list("abcd"))]


def test_a_known_fault_is_not_suspected_for_cases_that_a_wider_mistake_explains():
    stamp = Result(id="engine/evidence/stamp/no-date", profile="engine", requirements=["ENG-33"], outcome="failed")
    known = [Signature("fault", "ENG-33", frozenset({stamp.id}))]
    assert causes_of(result("time/age/unreadable", "REG-24"), stamp, known=known) == [
        ("REG-24", ["time/age/unreadable", stamp.id])
    ]
    assert causes_of(stamp, known=known) == [("ENG-33", [stamp.id])]


def test_one_exception_is_one_cause_whatever_the_requirement():
    def thrown(name, cited, error):
        return result(name, cited, outcome="error", message="registry.set ended in an error", details={"error": error})

    [cause] = diagnose(
        [thrown("a", "REG-32", "TypeError: no 'W1'\n  at x.js:3"), thrown("b", "REG-33", "TypeError: no 'W22'")],
        known=(),
    )
    assert (cause.symptom, len(cause.cases)) == ("registry.set throws TypeError: no 'W1'", 2)


@pytest.mark.parametrize(
    ("difference", "advice"),
    [
        ('expected nothing, got ""', "has to become null"),
        ('expected 7, got "7"', "JSON type"),
        ("expected true, got 1", "boolean"),
        ("expected 1772366400000, got 1772366400", "milliseconds"),
    ],
)
def test_a_difference_that_is_typical_of_an_adapter_is_called_so(difference, advice):
    assert advice in likely_slip(f"result.field: {difference}")


def test_a_value_that_the_adapter_did_not_convert_comes_before_any_harm():
    results = result("data-lost", "REG-43"), result("slip", "REG-28", message='result.fail: expected nothing, got ""')
    assert [requirement for requirement, _ in causes_of(*results)] == ["REG-28", "REG-43"]


def test_other_differences_are_left_to_the_port():
    assert [likely_slip(f"result.x: expected {pair}") for pair in ("nothing, got 0", '"a", got "b"', "7, got 0")] == [
        ""
    ] * 3
