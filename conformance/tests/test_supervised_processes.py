"""Ports of the frames and supervisor profiles work with each other, and the suite leaves no process behind."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from muster_conformance.catalogue.cases import load_cases
from muster_conformance.catalogue.requirements import requirements

PYTHON_WORKER = [sys.executable, "-m", "muster_tools.adapter.supervisor_agent"]


def step(name, **fields):
    return {"do": f"supervisor.{name}", **fields}


@pytest.fixture
def fixture_of(tmp_path):
    def write(*steps):
        case = {"id": "supervisor/mine", "requirements": ["SUP-11"], "steps": steps}
        (tmp_path / "case.json").write_text(json.dumps({"format": 1, "cases": [case]}))
        return tmp_path / "case.json"

    return write


def conversation(worker):
    ended = [{"text": "一"}, {"text": "一 two"}, {"text": "careful"}, {"outcome": "cancelled"}]
    return [
        step("stage"),
        step("start", args={"command": worker, "trust": "careful"}),
        step("run", args={"text": "一"}),
        step("until", states=["IDLE"]),
        step("run", args={"text": "two"}),
        step("until", states=["IDLE"]),
        step("run", args={"text": "ask"}, save={"request_id": "request_id"}),
        step("until", states=["WAITING_APPROVAL"], save={"approval_id": "approval_id"}),
        step("approve"),
        step("until", states=["IDLE"]),
        step("run", args={"text": "wait"}, save={"request_id": "request_id"}),
        step("cancel"),
        step("shutdown"),
        step("status", expect={"state": "STOPPED", "exit_code": 0, "forced": False, "ended": ended}),
    ]


@pytest.mark.needs("node")
def test_the_node_supervisor_drives_the_python_worker(muster, fixture_of, node_adapter):
    finished = muster("check", "--cases", fixture_of(*conversation(PYTHON_WORKER)), "--", *node_adapter)
    assert (finished.returncode, "1 passed" in finished.stdout) == (0, True), finished.stdout


@pytest.mark.needs("node")
def test_the_python_supervisor_drives_the_node_worker(muster, fixture_of, node_adapter):
    request = json.dumps({"id": 1, "op": "supervisor.agent", "args": {}}) + "\n"
    reply = subprocess.run(node_adapter, input=request, capture_output=True, text=True, timeout=60).stdout
    finished = muster("check", "--cases", fixture_of(*conversation(json.loads(reply)["result"]["command"])))
    assert (finished.returncode, "1 passed" in finished.stdout) == (0, True), finished.stdout


def arguments_of(process):
    """A process that has ended has none, reaped or not."""
    try:
        return process.cmdline() if process.is_running() else []
    except psutil.NoSuchProcess:
        return []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_an_interrupted_run_of_a_faulty_port(fixture_of, tmp_path, ending):
    """The port's agent ignores the loss of its supervisor, and the scripted worker has a tool outside its group."""
    os.mkfifo(tmp_path / "staged")
    case = fixture_of(
        step("stage"),
        step("launch", worker="agent", agent=True, to="RUNNING"),
        step("launch"),
        step("cue", act="ignore_term"),
        step("cue", act="escape"),
        step("start", args={"worker": "bell", "command": ["cp", os.devnull, str(tmp_path / "staged")]}, begin="bell"),
        step("shutdown"),
    )
    options = ["--cases", case, "--timeout=60", "--planted=supervisor/outlives-supervisor"]
    command = [sys.executable, "-m", "muster_tools", "check", *options]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, stderr=subprocess.DEVNULL) as run:
        (tmp_path / "staged").read_bytes()
        descendants = psutil.Process(run.pid).children(recursive=True)
        cues = next(word for process in descendants for word in arguments_of(process) if word.endswith("/cues"))
        run.send_signal(ending)
    shutil.rmtree(Path(cues).parent, ignore_errors=True)  # which a killed suite cannot remove

    assert len(descendants) >= 5
    for _ in range(600):
        if not (alive := [process for process in descendants if arguments_of(process)]):
            break
        psutil.wait_procs(alive, timeout=0.05)
    assert alive == []


def test_a_port_with_another_envelope_is_judged_on_framing(muster, tmp_path):
    adapter = Path(__file__).with_name("other_envelope_adapter.py")
    finished = muster("check", "--json", "run.json", "--", sys.executable, adapter)
    cases = json.loads((tmp_path / "run.json").read_text())["cases"]

    def cited(outcome):
        return {name for case in cases if case["outcome"] == outcome for name in case["requirements"]}

    assert finished.returncode == 0, finished.stdout
    warned = [set(case["requirements"]) & {"FRM-6", "FRM-9"} for case in cases if case["outcome"] == "warned"]
    assert set(map(frozenset, warned)) == {frozenset({"FRM-6"}), frozenset({"FRM-9"})}
    assert cited("passed") >= {r.id for r in requirements().values() if r.chapter == "frames" and r.level == "MUST"}


def test_a_port_with_another_envelope_is_judged_on_the_handles_rules():
    cases = [case for case in load_cases(only=["supervisor"]) if "envelope" not in case.needs]
    judged = {name for case in cases for name in case.requirements}
    assert judged >= {f"SUP-{number}" for number in (1, 2, 3, 4, 10, 11, 12, 14, 15, 16, 17, 24, 26, 27, 28, 29, 32)}
