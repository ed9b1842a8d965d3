"""`muster watch`, as a user runs it."""

import json
import signal
import subprocess
import sys

import pytest

from muster.core import spec

DONE = "W1\t2026-03-01_11:00:00Z\tDONE\tproc=7 ended_at=2026-03-01_12:00:00Z\n"


@pytest.fixture
def watch():
    """Starts a watch, and gives a function that interrupts it, and returns its exit status and its output."""
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "muster_tools", "watch", *map(str, arguments)]
        started.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        assert "watching" in process.stderr.readline()

        def end():
            process.send_signal(signal.SIGTERM)
            output, _ = process.communicate(timeout=60)
            return process.returncode, output

        return end

    yield start
    for process in started:
        if process.returncode is None:
            process.kill()
            process.communicate()


def test_a_breach_is_shown_with_both_versions_of_its_row(watch, tmp_path):
    (table := tmp_path / "registry.tsv").write_text(DONE)
    as_text, as_json = watch(table), watch(tmp_path, "--json")
    table.write_text(changed := DONE.replace("DONE", "FAILED").replace("proc", "title=\x1b[2J proc"))

    status, text = as_text()
    assert status == 1
    assert f"INV-2: the verdict of W1 has changed: it was DONE, and is FAILED\n  before: {DONE}  after:  W1\t" in text
    assert "\x1b" not in text
    assert "cannot see" in text
    assert f"version {spec.version()} of the spec" in text

    status, text = as_json()
    breach, summary = map(json.loads, text.splitlines())
    assert (status, breach["requirement"], breach["wid"]) == (1, "INV-2", "W1")
    assert (breach["before"]["status"], breach["after"]["status"]) == ("DONE", "FAILED")
    assert (summary["spec"], summary["breaches"], summary["writes"]) == (spec.version(), 1, 1)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("registry.tsv", changed)]


def test_what_was_wrong_before_is_told_and_not_blamed(muster, tmp_path):
    (tmp_path / "registry.tsv").write_text(DONE * 2)
    finished = muster("watch", ".", "--seconds=0")
    assert (finished.returncode, "INV-4: W1 has 2 rows" in finished.stdout) == (0, True)


def test_nothing_to_judge_is_no_success(muster, tmp_path):
    assert muster("watch", "missing.tsv", "--seconds=0").returncode == 2
    assert muster("watch", ".", "--seconds=0").returncode == 3
    (tmp_path / "registry.tsv").write_text(DONE, "utf-16")
    finished = muster("watch", ".", "--seconds=0")
    assert (finished.returncode, "UTF-16" in finished.stderr) == (2, True)


def test_a_live_server_breaks_no_invariant(watch, serve):
    server = serve("--", "sh")
    end = watch(server.base, "--json")
    for wid, brief in ("good", "echo done"), ("bad", "exit 1"), ("slow", "sleep 60"), ("left", "sleep 60"):
        assert server.ask("/spawn", wid=wid, brief=brief)["ok"]
    server.receipt("good")
    server.receipt("bad")
    assert [server.ask("/delete", wid=wid)["ok"] for wid in ("good", "slow")] == [True, True]
    server.stop()
    status, text = end()
    assert (status, json.loads(text)["rows"]) == (0, 4), text
