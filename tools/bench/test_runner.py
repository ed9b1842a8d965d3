import json
import subprocess
import sys

import msgspec
import pytest

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import load_cases
from muster_conformance.judging.runner import run_cases

pytestmark = pytest.mark.needs("node")

ECHO = """
require("readline").createInterface({ input: process.stdin })
  .on("line", (line) => console.log(JSON.stringify(JSON.parse(line))));
"""


def echo_loop(count):
    with subprocess.Popen(["node", "-e", ECHO], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        for number in range(count):
            node.stdin.write(json.dumps({"id": number, "op": "echo", "args": {"text": "W1\tDONE"}}).encode() + b"\n")
            node.stdin.flush()
            json.loads(node.stdout.readline())


@pytest.mark.goal
@pytest.mark.parametrize("kind", ["reading", "all"])
def test_data_cases(measure, node_adapter, kind):
    """The registry's cases, 50 times over, apart from those that start a process or repeat a scenario for leaks."""
    left_out = {"start", "leaks"}
    if kind == "reading":
        left_out |= {"registry.add", "registry.set", "registry.move"}
    chosen = [case for case in load_cases(only=["registry"]) if not left_out & {step.do for step in case.program}]
    cases = [msgspec.structs.replace(case, id=f"{case.id}/{copy}") for copy in range(50) for case in chosen]
    measure(
        f"Data cases on Node ({kind}); goal 5,000/s",
        lambda: run_cases(cases, Launcher(node_adapter)),
        baseline=lambda: echo_loop(len(cases)),
        goal=1 / 8,
        items=len(cases),
        rounds=3,
    )


def test_one_case(measure, node_adapter):
    command = [sys.executable, "-m", "muster_tools", "check", "-k", "registry/columns/four", "--", *node_adapter]
    measure("Start, run one case, exit; goal 333 ms", lambda: subprocess.run(command, check=True, capture_output=True))


@pytest.mark.goal
def test_default_check(measure, muster, node_adapter):
    label = "The default check of the Node port, with -j 2; goal 45 s"
    measure(label, lambda: muster("check", "-j2", "--", *node_adapter, check=True), rounds=1)


@pytest.mark.parametrize("port", ["passes", "fails"])
def test_reports(measure, muster, port):
    """The ratio is the share of the time that is not spent on reports."""
    muster("init", "python", "starter")
    run = (
        "check",
        "--profile=registry",
        "--profile=engine",
        *(["--", sys.executable, "starter/adapter.py"] * (port == "fails")),
    )
    files = "--json=run.json", "--junit=run.xml", "--html=run.html", "--summary=run.md"
    measure(
        f"All four reports of a port that {port}, beside none",
        lambda: muster(run[0], *files, *run[1:]),
        baseline=lambda: muster(*run),
        rounds=3,
    )
