"""Whatever an adapter does, the run says so, ends, and leaves no process."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import load_cases
from muster_conformance.judging.runner import run_cases

ADAPTER = [sys.executable, str(Path(__file__).with_name("misbehaving_adapter.py"))]
COMPLAINTS = {
    "exit": "exited with status 3",
    "hang": "within",
    "echo": "the request, echoed",
    "prose": "not a JSON object. Logs belong on stderr: listening on port 80",
    "flood": "over 64 MiB with no LF",
    "flood-stderr": "within",
    "nested": "not a JSON object",
    "wrong-id": "no request with id 999",
    "no-outcome": "exactly one of result, refused and error",
    "wrong-shape": "does not fit its schema",
    "throw": "an error, which is not a refusal",
    "unknown-callback": "not a callback",
}


@pytest.fixture(autouse=True)
def no_process_is_left(tmp_path):
    (tmp_path / "pids").touch()
    yield
    for pid in (tmp_path / "pids").read_text().split():
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            process = psutil.Process(int(pid))
            if process.status() != psutil.STATUS_ZOMBIE:
                process.wait(10)
        with suppress(psutil.NoSuchProcess):
            assert psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE


def write_cases(folder, stamps):
    steps = [{"do": "registry.age", "args": {"stamp": "${text}"}}]
    case = {"id": "registry/t", "requirements": ["REG-23"], "steps": steps, "columns": ["n", "text"]}
    (folder / "cases.json").write_text(
        json.dumps({"format": 1, "cases": [case | {"examples": list(enumerate(stamps))}]})
    )


@pytest.fixture
def check(muster, tmp_path):
    def run(stamps, *adapter, timeout=20):
        write_cases(tmp_path, stamps)
        finished = muster("check", "--cases=cases.json", "--json=run.json", f"--timeout={timeout}", "--", *adapter)
        report = tmp_path / "run.json"
        return finished, json.loads(report.read_text())["cases"] if report.exists() else None

    return run


@pytest.mark.parametrize("mode", COMPLAINTS)
def test_misbehaviour_costs_one_case(check, mode):
    timeout = 1.5 if COMPLAINTS[mode] == "within" else 20
    finished, results = check(["good", "bad", "good"], *ADAPTER, mode, timeout=timeout)
    assert finished.returncode == 1
    assert [result["outcome"] for result in results] == ["passed", "error", "passed"]
    assert COMPLAINTS[mode] in results[1]["message"]
    assert mode == "flood-stderr" or "about to <U+001B>[31mmisbehave" in finished.stdout


@pytest.mark.parametrize(
    ("adapter", "complaint"),
    [
        (["no-such-program"], "cannot start no-such-program: No such file"),
        ([*ADAPTER, "no-flush"], "flush after each line"),
        ([*ADAPTER, "future"], "speaks protocol 2; this suite speaks version 1"),
        *(([*ADAPTER, mode, "at-hello"], COMPLAINTS[mode]) for mode in ("exit", "hang", "echo", "prose")),
    ],
    ids=["missing", "no-flush", "future", "exit", "hang", "echo", "prose"],
)
def test_without_a_handshake_nothing_is_judged(check, adapter, complaint):
    finished, results = check(["good"], *adapter, timeout=1 if {"hang", "no-flush"} & set(adapter) else 20)
    assert (finished.returncode, finished.stdout, results) == (2, "", None)
    assert complaint in finished.stderr


def test_a_request_that_always_hangs_is_not_waited_for_again(check):
    finished, results = check(["bad"] * 500, *ADAPTER, "hang", timeout=1)
    assert finished.returncode == 1
    assert {result["message"][:8] for result in results[:3]} == {"no reply"}
    assert {result["message"][:8] for result in results[3:]} == {"not run:"}


def test_a_run_in_which_every_case_crashes_is_cut_short(check):
    finished, results = check(["bad"] * 5000, *ADAPTER, "exit", timeout=0.75)
    assert finished.returncode == 1
    assert "the run was cut short" in results[-1]["message"]


def test_a_run_that_was_cut_short_cannot_be_accepted(muster, tmp_path):
    write_cases(tmp_path, ["bad"] * 1000)
    options = "--cases=cases.json", "--timeout=0.75", "--write-known-failures=known.txt"
    assert muster("check", *options, "--", *ADAPTER, "exit").returncode == 1
    assert not (tmp_path / "known.txt").exists()

    (tmp_path / "known.txt").write_text("flaky *")
    options = "--muster-cases=cases.json", "--muster-timeout=0.75", "--muster-known-failures=known.txt"
    command = [sys.executable, "-m", "pytest", f"--muster-adapter={shlex.join([*ADAPTER, 'exit'])}", *options]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (finished.returncode, "the run was cut short" in finished.stdout) == (1, True)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_ends_its_adapters(tmp_path, ending):
    write_cases(tmp_path, ["bad"])
    os.mkfifo(tmp_path / "stderr")
    adapter = ["sh", "-c", 'exec "$@" 2>stderr', "-", *ADAPTER, "hang"]
    command = [sys.executable, "-m", "muster_tools", "check", "--cases=cases.json", "--timeout=60", "--", *adapter]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        with (tmp_path / "stderr").open() as adapter_stderr:
            assert "misbehave" in adapter_stderr.readline()
        run.send_signal(ending)
        assert run.communicate()[1] == "muster: interrupted\n"
    assert run.returncode == 130


def test_a_thread_that_is_interrupted_as_it_starts_leaves_its_adapter_alone(tmp_path, monkeypatch):
    threads, results, start = [], [], threading.Thread.start

    def start_and_be_interrupted(thread):
        threads.append(thread)
        start(thread)
        raise KeyboardInterrupt

    write_cases(tmp_path, ["bad"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(threading.Thread, "start", start_and_be_interrupted)
    with Launcher([*ADAPTER, "hang"]) as launcher, pytest.raises(KeyboardInterrupt):
        run_cases(load_cases([tmp_path / "cases.json"]), launcher, on_result=results.append)
    threads[0].join()
    assert results == []


def test_a_signal_that_reaches_a_judges_thread_ends_the_run(tmp_path, monkeypatch):
    def signal_this_thread(line):
        if "misbehave" in line:
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)

    write_cases(tmp_path, ["bad"])
    monkeypatch.chdir(tmp_path)
    results = []
    with Launcher([*ADAPTER, "hang"], 30, signal_this_thread) as launcher, pytest.raises(KeyboardInterrupt):
        run_cases(load_cases([tmp_path / "cases.json"]), launcher, on_result=results.append)
    assert [result.message for result in results] == ["the adapter was ended by signal 9"]
