import json

import pytest

TABLE = (
    "\ufeffW1\t2026-03-01_12:00:00Z\tRUNNING\tproc=42 title=${x} sess=s1\r\nW2\tsoon\tPAUSED\t\n".encode() + b"\xff\n"
)


@pytest.fixture
def golden(muster, tmp_path):
    (tmp_path / "my table.tsv").write_bytes(TABLE)
    assert muster("fixtures", "record", "my table.tsv", "mine.json").returncode == 0
    return tmp_path / "mine.json"


def test_our_goldens_hold_and_show_drift_as_a_diff(muster):
    assert muster("fixtures", "check").returncode == 0
    drifted = muster("fixtures", "check", "--planted", "registry/verdict-leaves-state")
    assert drifted.returncode == 1
    changed = [line for line in drifted.stdout.splitlines() if "FAILED⇥sess=s1" in line]
    assert [(line[0], "state=idle" in line) for line in changed[:2]] == [("-", True), ("+", False)]


def test_a_users_goldens_pass_any_correct_port_and_catch_a_wrong_one(muster, golden):
    assert muster("fixtures", "check", golden).returncode == 0
    assert muster("check", "--strict", "--cases", golden, "--planted", "variant").returncode == 0
    assert muster("check", "--strict", "--cases", golden, "--planted", "registry/bom-joins-wid").returncode == 1
    assert muster("fixtures", "record", "my table.tsv", golden).returncode == 2


def test_update_mends_goldens_and_nothing_else(muster, golden):
    recorded = json.loads(golden.read_text())
    wrong = {"do": "registry.read", "expect": {"rows": "wrong"}}
    recorded["cases"].append({"id": "registry/by-rule", "requirements": ["REG-5"], "table": "", "steps": [wrong]})
    golden.write_text(json.dumps(recorded).replace('"sess": "s1"', '"sess": "s9"'))
    assert muster("fixtures", "check", golden).returncode == 1
    assert muster("fixtures", "update", golden).returncode == 0
    assert json.loads(golden.read_text()) == recorded


def test_an_export_describes_itself_and_is_the_same_suite(muster, tmp_path):
    for _ in "new", "over the earlier one":
        assert muster("fixtures", "export", "--profile=registry", "set").returncode == 0
    manifest = json.loads((tmp_path / "set/manifest.json").read_text())
    assert (manifest["format"], manifest["levels"]["REG-3"]) == (1, "SHOULD")
    assert (tmp_path / "set/spec/cases.md").exists()
    count = manifest["files"]["cases/registry.json"]["cases"]
    for cases in ["--cases=set/cases"], ["--profile=registry"]:
        assert f": {count} passed in" in muster("check", "--strict", *cases).stdout


def test_export_leaves_other_files_alone(muster, tmp_path):
    (tmp_path / "spec").mkdir()
    assert "holds other files" in muster("fixtures", "export", ".").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["spec"]
