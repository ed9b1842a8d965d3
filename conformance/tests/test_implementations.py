"""The suite blames no correct implementation."""

import json
import os
import re
import shutil

import pytest

from muster_conformance import profiles

each_profile = pytest.mark.parametrize("profile", profiles.NAMES)


@pytest.fixture
def passes(muster, tmp_path):
    def check(profile, *arguments):
        """Gives the reasons for which cases did not apply. A gap fails the test in CI, and elsewhere skips it."""
        options = "--profile", profile, "--strict", "--allow-incomplete", "--json", "run.json"
        finished = muster("check", *options, *arguments)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        run = json.loads((tmp_path / "run.json").read_text())
        if run["verdicts"] != {profile: "conforms"}:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(finished.stdout)
        reasons = {case["message"] for case in run["cases"] if case["outcome"] != "passed"}
        return {reason for reason in reasons if "only root" not in reason or os.geteuid() == 0}

    return check


@each_profile
@pytest.mark.ports
def test_the_reference_passes(passes, profile):
    assert passes(profile) == set()


@each_profile
@pytest.mark.ports
def test_the_conforming_variant_passes(passes, profile):
    assert passes(profile, "--planted", "variant") == set()


@each_profile
@pytest.mark.ports
@pytest.mark.needs("node")
def test_the_node_port_passes(passes, node_adapter, profile):
    assert [reason for reason in passes(profile, "--", *node_adapter) if "lock-flock" not in reason] == []


@pytest.mark.parametrize("profile", ["registry", "lock", "frames"])
@pytest.mark.ports
@pytest.mark.needs("go")
def test_the_go_port_passes(passes, go_adapter, profile):
    assert passes(profile, "--", *go_adapter) == set()


@pytest.mark.needs("node")
def test_a_one_line_fault_in_the_node_port_is_named_by_the_cases_and_by_the_fuzzer(
    muster, root, node_adapter, tmp_path
):
    copy = shutil.copytree(root / "conformance/ports/node", tmp_path / "port")
    row = copy / "registry/row.mjs"
    row.write_text(row.read_text().replace("this.#values(key)[0]", "this.#values(key).at(-1)"))
    faulty = "--", "node", copy / "adapter.mjs"

    checked = muster("check", "--profile=registry", *faulty)
    assert (checked.returncode, re.findall(r"^ *\d+\. .*\((REG-\d+),", checked.stdout, re.M)) == (1, ["REG-15"])

    fuzzed = muster("fuzz", "--profile=registry", "--seed=1", "--seconds=200", "--first", *faulty)
    assert "REG-15 (MUST)" in fuzzed.stdout
    assert muster("check", "--cases=muster-findings", *faulty).returncode == 1
    assert muster("check", "--cases=muster-findings", "--strict", "--", *node_adapter).returncode == 0
