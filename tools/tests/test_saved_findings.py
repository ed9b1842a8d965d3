"""Fixtures that a released fuzzer saved stay regression tests."""

from pathlib import Path

SAVED = Path(__file__).with_name("fuzzed-0.1.0.json")


def test_a_saved_life_passes_on_the_reference_and_its_audits_still_judge(muster):
    passed = muster("check", "--cases", SAVED)
    assert passed.returncode == 0, passed.stdout + passed.stderr
    failed = muster("check", "--cases", SAVED, "--planted", "dispatcher/second-receipt")
    assert (failed.returncode, "the receipts of Xa" in failed.stdout) == (1, True), failed.stdout
