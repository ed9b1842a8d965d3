import json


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
