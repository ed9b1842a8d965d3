"""The suite blames no correct implementation."""

import json

import pytest

from muster_conformance import profiles
from muster_conformance.cases import FIXTURES

each_profile = pytest.mark.parametrize("profile", [name for name in profiles.NAMES if (FIXTURES / name).exists()])


@pytest.fixture
def passes(muster, tmp_path):
    def check(profile, *arguments):
        finished = muster("check", "--profile", profile, "--strict", "--json", "run.json", *arguments)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return json.loads((tmp_path / "run.json").read_text())["cases"]

    return check


@each_profile
def test_the_reference_passes(passes, profile):
    assert passes(profile)


@each_profile
def test_the_conforming_variant_passes(passes, profile):
    assert passes(profile, "--planted", "variant")


@each_profile
@pytest.mark.needs("node")
def test_the_node_port_passes(passes, node_adapter, profile):
    assert [case["id"] for case in passes(profile, "--", *node_adapter) if "declare the" in case["message"]] == []
