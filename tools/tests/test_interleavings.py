"""The reference's lock is right in every interleaving, and the search would notice if it were not."""

import subprocess
import sys

import pytest

from muster_conformance.power import planting

SEARCH = [sys.executable, "-P", "-m", "muster_tools.interleavings"]


def search(option, *faults):
    with planting.planted(
        [edit for name in faults for edit in planting.edits_named(f"lock/{name}")], SEARCH
    ) as command:
        finished = subprocess.run([*command, option], capture_output=True, text=True)
    assert finished.stderr == ""
    return finished


def test_three_writers_and_two_crashes_do_no_harm():
    finished = search("--quick")
    assert (finished.returncode, finished.stdout.count(": no harm in ")) == (0, 4), finished.stdout


def test_the_chapter_shows_the_row_that_check_then_unlink_loses(root):
    finished = search("--lost-row", "check-then-unlink", "no-confirmation")
    assert finished.returncode == 1
    assert finished.stdout in (root / "spec/lock.md").read_text()


@pytest.mark.parametrize("fault", ["read-again-then-unlink", "guard-without-second-look"])
def test_half_a_remedy_loses_a_row_even_with_the_last_check(fault):
    assert "sequenceDiagram" in search("--lost-row", fault).stdout


def test_survivors_that_cannot_finish_are_found():
    assert "survivors that cannot finish" in search("--quick", "dead-guard-blocks").stdout
