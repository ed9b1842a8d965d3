"""Shards, the trace, the pytest plugin, the action and the hook."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

BIN = Path(sys.executable).parent
ENV = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
TIME_CASES = "--profile=registry", "-k", "registry/time/age"


def test_shards_are_disjoint_and_together_complete(muster, tmp_path):
    def ids(*options):
        muster("check", *TIME_CASES, "--json=run.json", *options)
        return [case["id"] for case in json.loads((tmp_path / "run.json").read_text())["cases"]]

    assert sorted(name for part in "123" for name in ids("--shard", f"{part}/3")) == sorted(ids())
    assert "I from 1 to N" in muster("check", *TIME_CASES, "--shard=0/3").stderr


def test_the_trace_is_the_conversation_on_the_wire(muster):
    trace = muster("check", "--profile=registry", "-k", "age/exactly", "--trace").stderr.splitlines()
    marks, messages = zip(*((line.split()[1], json.loads(line.split(maxsplit=2)[2])) for line in trace), strict=True)
    assert marks == (">", "<", ">", "<")
    assert (messages[2]["op"], messages[3]["result"]["reached"]) == ("registry.age", True)


def run_pytest(folder, *options):
    return subprocess.run([sys.executable, "-m", "pytest", *options], cwd=folder, capture_output=True, text=True)


def test_pytest_gives_the_outcomes_of_muster_check_under_xdist(muster, tmp_path):
    muster("init", "python", "port")
    adapter = [sys.executable, "port/adapter.py"]
    summary = muster("check", "--profile=registry", "--known-failures=port/known-failures.txt", "--", *adapter).stdout
    (tmp_path / "pytest.ini").write_text(
        f"[pytest]\nmuster_adapter = '{sys.executable}' port/adapter.py\nmuster_profiles = registry\n"
    )
    passed = run_pytest(tmp_path, "-n2", "--muster-known-failures=port/known-failures.txt")
    counts = re.findall(r"\d+ (?:passed|xfailed|skipped)", summary.splitlines()[-1])
    assert passed.returncode == 0
    assert [count for count in counts if count in passed.stdout.splitlines()[-1]] == counts != []

    failed = run_pytest(tmp_path, "-k", "REG-4 and bom-alone")
    assert "1 failed" in failed.stdout
    assert "REG-4 (SHOULD): A byte order mark is ignored" in failed.stdout


def test_pytest_stops_at_an_adapter_that_gives_no_handshake(tmp_path):
    assert (
        "1 failed in" in run_pytest(tmp_path, "--muster-adapter=no-such-program", "--muster-profiles=registry").stdout
    )


def test_a_misspelt_capability_is_pointed_out(muster, tmp_path):
    muster("init", "python", "port")
    adapter, stubs = tmp_path / "port/adapter.py", tmp_path / "port/registry.py"
    stubs.write_text(stubs.read_text().replace('# "zones",', '"zone",'))
    checked = muster("check", "--profile=registry", "-k", "REG-22", "--", sys.executable, adapter)
    assert "declares 'zone', which the spec does not know" in checked.stderr


def test_the_plugin_costs_other_projects_nothing(tmp_path):
    (tmp_path / "test_theirs.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    ours = [name for name in sys.modules if name.startswith('muster')]\n"
        "    assert sorted(ours) == ['muster_tools', 'muster_tools.pytest_plugin']\n"
    )
    assert "1 passed" in run_pytest(tmp_path).stdout


def test_the_actions_script_judges_a_port_and_writes_every_report(muster, root, tmp_path):
    action = yaml.safe_load((root / "action.yml").read_text())
    step = action["runs"]["steps"][-1]
    muster("init", "python", "my port")
    (tmp_path / "muster").symlink_to(BIN.parent)
    inputs = {name: each.get("default") for name, each in action["inputs"].items()} | {
        "adapter": "python3 'my port/adapter.py'",
        "profiles": "registry",
        "known-failures": "my port/known-failures.txt",
        "strict": "true",
    }
    values = {f"inputs.{name}": value for name, value in inputs.items()} | {"steps.install.outputs.libraries": ""}
    env = {name: values[expression.strip("${ }")] for name, expression in step["env"].items()}
    env |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    log = subprocess.check_output(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=tmp_path, env=ENV | env)
    assert re.fullmatch(rb"::stop-commands::(\w{32})\n.+\n::\1::\n", log, re.S)
    assert sorted(os.listdir(tmp_path / "muster-reports")) == ["muster.html", "muster.json", "muster.xml"]
    assert "<code>my port</code>: fails" in (tmp_path / "summary.md").read_text()


def test_the_hook_lints_tables_and_no_other_file(root, tmp_path):
    [hook] = yaml.safe_load((root / ".pre-commit-hooks.yaml").read_text())
    names = ["registry.tsv", "run/worker-registry.tsv", "prices.tsv", "registry/prices.tsv", "registry.tsv.lock"]
    assert [name for name in names if re.search(hook["files"], name)] == names[:2]
    (tmp_path / "-registry.tsv").write_text("W1\n")
    assert subprocess.run([*hook["entry"].split(), "-registry.tsv"], cwd=tmp_path, env=ENV).returncode == 1
