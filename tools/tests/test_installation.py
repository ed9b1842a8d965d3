"""A broken installation is named, with exit status 2. `.ci/installs` tries each way to install."""

import shutil
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

CHECK = "check", "--profile=registry", "-k", "age/exactly"


@pytest.fixture(scope="module")
def wheel(root, tmp_path_factory):
    return next(WheelBuilder(str(root)).build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"]))


@pytest.fixture
def site(wheel, tmp_path, monkeypatch):
    """The unpacked wheel, in front of the checkout on the import path."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    return tmp_path / "site"


def assert_broken(finished, cause):
    assert (finished.returncode, finished.stdout, finished.stderr.count("\n")) == (2, "", 1)
    assert finished.stderr.startswith("muster: the installation is broken: ")
    assert cause in finished.stderr


def test_a_lost_or_damaged_file_is_named(muster, site, tmp_path):
    assert "1 passed" in muster(*CHECK).stdout
    whole = (fixture := site / "muster_conformance/fixtures/registry/add.json").read_bytes()
    fixture.write_bytes(whole[:-1])
    assert_broken(muster(*CHECK), "add.json has been changed or cut short")
    fixture.write_bytes(whole)
    shutil.rmtree(site / "muster/spec")
    assert_broken(muster("row", "add", "registry.tsv", "W1"), "is missing")
    plugin = subprocess.run(
        [sys.executable, "-m", "pytest", "--muster-adapter=reference"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (plugin.returncode, "the installation is broken" in plugin.stderr) == (4, True)


def test_a_library_that_is_missing_or_too_old_is_named(muster, site):
    (metadata := site / "lark-0.dist-info/METADATA").parent.mkdir()
    metadata.write_text("Name: lark\nVersion: 0.9\n")
    assert_broken(muster(*CHECK), "and has 0.9")
    metadata.write_text("Name: lark\nVersion: 99\nRequires-Dist: what-lark-needs\n")
    assert_broken(muster(*CHECK), "what-lark-needs is not installed")
    shutil.rmtree(metadata.parent)
    (site / "click.py").write_text("import what_click_needs")
    assert_broken(muster("--help"), "No module named 'what_click_needs'")


def test_make_refuses_an_old_python_and_replaces_its_environment(root, tmp_path):
    def make(*arguments):
        return subprocess.run(["make", "check", *arguments], cwd=tmp_path, capture_output=True, text=True)

    for name in "Makefile", "pyproject.toml":
        shutil.copy(root / name, tmp_path)
    (old := tmp_path / ".venv/bin/python").parent.mkdir(parents=True)
    old.symlink_to(shutil.which("false"))
    (tmp_path / ".venv/installed").touch()
    assert "Muster needs Python 3.11 or later" in make("PYTHON=false").stdout
    assert "-m venv --clear" in make("--dry-run").stdout
