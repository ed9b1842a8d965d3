"""What Muster owes to the programs around it: pytest, CI runners and JSON Schema."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ALTERED = sys.executable, str(Path(__file__).with_name("altered_adapter.py"))
CASE = {"requirements": ["REG-5"], "steps": [{"do": "registry.read", "expect": {"rows": []}}]}


def write_cases(file, *names, **fields):
    file.write_text(json.dumps({"format": 1, "cases": [{"id": name, **CASE, **fields} for name in names]}))


@pytest.fixture
def project(tmp_path):
    """A project whose ini file has relative paths. It gives the node ids that a run of pytest passes."""
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_theirs.py").write_text("def test_it(): pass")
    (tmp_path / "adapter.sh").write_text(f"exec {shlex.quote(sys.executable)} -m muster_tools.adapter")
    (tmp_path / "known.txt").write_text("# none")
    write_cases(tmp_path / "cases.json", "registry/a/one", "registry/a/one-more", "registry/b")
    settings = "muster_adapter = sh adapter.sh", "muster_cases = cases.json", "muster_known_failures = known.txt"
    (tmp_path / "pytest.ini").write_text("\n".join(["[pytest]", *settings]))

    def passed(*arguments, folder="."):
        command = [sys.executable, "-m", "pytest", "-rp", *arguments]
        passed.output = subprocess.run(command, cwd=tmp_path / folder, capture_output=True, text=True).stdout
        return re.findall(r"^PASSED (\S+)", passed.output, re.M)

    return passed


def test_pytest_runs_from_a_subfolder_and_takes_back_the_ids_that_it_prints(project):
    theirs, *ours = project(folder="tests")
    assert (theirs, len(ours)) == ("test_theirs.py::test_it", 3)
    assert project(ours[0], folder="tests") == ours[:1]
    assert project("muster::registry/a", "tests") == [
        "tests/test_theirs.py::test_it",
        "muster::registry/a/one",
        "muster::registry/a/one-more",
    ]


def test_naming_another_test_runs_no_case_and_says_so(project):
    assert project("tests/test_theirs.py::test_it") == ["tests/test_theirs.py::test_it"]
    assert "muster: no case ran" in project.output


def test_an_adapters_text_is_no_command_to_a_ci_runner(muster, tmp_path):
    commands = "::error::a\n  ::add-mask::b\nc ##[error]d ##vso[task.complete]e ##teamcity[buildStatus]"
    write_cases(tmp_path / "cases.json", "registry/a", about=commands, table=commands + "\tsoon\tDONE\t")
    named = f"if hello: hello['name'] = {commands!r}; print({commands!r}, file=__import__('sys').stderr)"
    (tmp_path / "##[error].tsv").write_text(commands)
    for arguments in [
        ("check", "--cases=cases.json", "--verbose", "--trace", "--", *ALTERED, named),
        ("check", "--cases=cases.json", "--", "sh", "-c", 'echo "$0" >&2', commands),
        ("lint", "##[error].tsv"),
    ]:
        finished = muster(*arguments)
        assert "<U+0023>#[error]" in (log := finished.stdout + finished.stderr)
        assert not re.search(r"^\s*::|##\w*\[", log, re.M)


def test_a_whole_number_is_an_integer_as_the_schemas_say(muster, tmp_path):
    steps = [{"do": "registry.table", "lines": 0.0}, {"do": "registry.summary", "expect": {"total": 0}}]
    (tmp_path / "cases.json").write_text(
        json.dumps({"format": 1.0, "cases": [{**CASE, "id": "registry/a", "steps": steps}]})
    )
    floats = "import json, sys\nfor line in sys.stdin: print(json.dumps(json.loads(line, parse_int=float)), flush=True)"
    adapter = "sh", "-c", '"$0" -m muster_tools.adapter | "$0" -c "$1"', sys.executable, floats
    assert "1 passed" in muster("check", "--cases=cases.json", "--", *adapter).stdout
