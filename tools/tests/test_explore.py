"""`muster explore`, as the author of a script or a port uses it."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from muster_conformance.gate.gate import Gate

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the gate needs Linux")

ROW = r'printf "%s\t2026-03-01_12:00:00Z\tRUNNING\t\n" {wid}'
APPEND = f"{ROW} >> {{table}}"
SLOW = "--timeout=30"
FIRST_ROUND = "--shard=1000/1000"  # no later task falls to this shard


@pytest.fixture
def explore(muster, tmp_path):
    def run(*arguments):
        finished = muster("explore", SLOW, "--json=report.json", *arguments)
        report = json.loads((tmp_path / "report.json").read_text())
        return finished, report, {partner["name"]: partner for partner in report["partners"]}

    return run


def test_the_manuals_script_loses_a_row_as_the_manual_shows(examples, shell):
    finished = shell("".join(examples("docs/explore.md", "sh")))
    printed = iter(finished.stdout.splitlines())
    assert [line for line in examples("docs/explore.md", "text")[0].splitlines() if line not in printed] == []


@pytest.mark.ports
@pytest.mark.parametrize(
    ("lock", "mistake"),
    [
        ("exec 9>{table}.lock; flock 9", "It calls flock on registry.tsv.lock."),
        ('exec 9<"$(dirname {table})"; flock 9', "It takes another lock (a flock on the table's folder)."),
        ("exec 9>elsewhere; flock 9", "It takes another lock (a flock on a file outside"),
        ("until mkdir elsewhere; do sleep 1; done; trap 'rmdir elsewhere' EXIT", "(it creates elsewhere)"),
        ("until mkdir {table}.d; do sleep 1; done; trap 'rmdir {table}.d' EXIT", "(it creates registry.tsv.d)"),
    ],
)
def test_a_scripts_mistake_is_named_and_its_finding_fails_again(explore, muster, tmp_path, lock, mistake):
    finished, report, partners = explore("--add", f"{lock}; {APPEND}", "--html=report.html")
    assert (finished.returncode, mistake in report["mistakes"][0]) == (1, True), finished.stdout
    assert finished.stdout.endswith("safe to share a table with the reference: no\n")
    assert '<tr class="fatal">' in (tmp_path / "report.html").read_text()
    finding = partners["the reference"]["finding"]
    again = muster(*shlex.split(finding["repeat"])[1:], SLOW)
    assert (again.returncode, finding["message"] in again.stdout) == (1, True)


@pytest.mark.ports
def test_a_ports_finding_is_a_fixture_that_fails_until_the_port_is_mended(explore, muster, tmp_path):
    finished, _, partners = explore("--planted=lock/unlinks-by-descriptor")
    assert (finished.returncode, partners["itself"]["finding"]["requirements"]) == (1, ["LCK-10"])
    [file] = (tmp_path / "muster-findings").glob("*itself*")
    assert len(json.loads(file.read_text())["cases"][0]["steps"][0]["schedule"]) == 4
    check = "check", SLOW, "--cases", file
    assert muster(*check, "--planted=lock/unlinks-by-descriptor", "--html=run.html").returncode == 1
    assert '<tr class="fatal">' in (tmp_path / "run.html").read_text()
    assert muster(*check).returncode == 0


@pytest.mark.ports
@pytest.mark.needs("node", "go")
def test_three_languages_are_safe_together(explore, node_adapter, go_adapter):
    finished, _, partners = explore(FIRST_ROUND, "--with", shlex.join(node_adapter), "--", *go_adapter)
    answers = {name: partner["safe"] for name, partner in partners.items()}
    assert answers == dict.fromkeys(["itself", "the reference", "muster-node"], "yes"), finished.stdout
    assert finished.returncode == 0


@pytest.mark.skipif(not os.environ.get("MUSTER_SOAK"), reason="it takes half an hour; set MUSTER_SOAK=1")
@pytest.mark.needs("node", "go")
@pytest.mark.parametrize("run", range(20))
def test_muster_row_add_is_safe_beside_every_port_on_every_run(explore, node_adapter, go_adapter, run):
    add = f"{shlex.quote(sys.executable)} -m muster_tools row add {{table}} {{wid}}"
    others = "--with", shlex.join(node_adapter), "--with", shlex.join(go_adapter)
    finished, _, partners = explore(FIRST_ROUND, "--add", add, *others)
    assert [partner["safe"] for partner in partners.values()] == ["yes"] * 4, finished.stdout


def test_too_little_time_is_no_yes(explore):
    finished, _, partners = explore("--seconds=0.001")
    assert (finished.returncode, partners["itself"]["safe"]) == (3, "incomplete")
    assert "give it more --seconds" in finished.stdout


def test_a_kernel_that_refuses_the_gate_leaves_both_commands_incomplete(tmp_path):
    """A process can have only one listener, so behind a gate there is no other."""
    for arguments in ["explore"], ["check", "-k", "LCK-14"]:
        with closing(Gate()) as gate, gate.serving(gate.allow):
            command = [*gate.wrapper, sys.executable, "-m", "muster_tools", *arguments, SLOW]
            finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (finished.returncode, "kernel refuses" in finished.stdout) == (3, True), finished


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("./missing {table} {wid}", "missing: not found"),
        ("true {table} {wid}", "never changed the table"),
        ("echo {wid} >> {table}", "no readable row"),
        (f"(sleep 0.2; {APPEND}) &", "still at work"),
        (f"{APPEND}; setsid sleep 600 &", "still at work"),
        ("true {table}", "it has no {wid}"),
    ],
)
def test_a_command_that_cannot_be_judged_is_told_why(muster, command, message):
    finished = muster("explore", SLOW, "--add", command)
    assert (finished.returncode, finished.stdout, message in finished.stderr) == (2, "", True), finished.stderr


@pytest.mark.parametrize("command", ["sleep 600", "while :; do read -r _ < {table}; done"])
def test_a_command_that_hangs_is_never_safe(muster, command):
    finished = muster("explore", "--timeout=0.25", "--add", f"{command} # {{table}} {{wid}}")
    # On a busy machine, so short a timeout may pass even before the command starts.
    assert (finished.returncode, "may hang" in finished.stderr) == (2, True) or "has to start" in finished.stdout


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_and_no_folder(tmp_path, ending):
    (scratch := tmp_path / "scratch").mkdir()
    command = [
        "env",
        f"TMPDIR={scratch}",
        sys.executable,
        "-m",
        "muster_tools",
        "explore",
        SLOW,
        "-j2",
        "--seconds=250",
    ]
    script = f"echo >> runs; [ $(wc -l < runs) -lt 8 ] || setsid sh -c 'echo $$ > stray; exec sleep 600'; {APPEND}"
    with subprocess.Popen([*command, "--add", script], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "stray").exists():
            assert process.poll() is None
            time.sleep(0.01)
        started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(ending)
        assert (process.communicate(timeout=120)[1], process.returncode) == ("muster: interrupted\n", 130)
    _, alive = psutil.wait_procs(started, timeout=10)
    assert ([other for other in alive if other.status() != psutil.STATUS_ZOMBIE], list(scratch.iterdir())) == ([], [])
