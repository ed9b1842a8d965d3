"""The lock profile's verdicts do not depend on luck. MUSTER_SOAK=1 runs these at full length."""

import os
import subprocess
import sys
from collections import Counter
from itertools import cycle
from unittest.mock import patch

import pytest

from muster_conformance.adapters.launcher import Launcher
from muster_conformance.catalogue.cases import Case, load_cases
from muster_conformance.judging.judge import Judge
from muster_conformance.power import planting
from muster_conformance.profiles.lock.history import History
from muster_conformance.profiles.lock.steps import schedules
from muster_conformance.profiles.lock.tracing import parse_calls
from muster_tools.options import REFERENCE_ADAPTER

SOAK = bool(os.environ.get("MUSTER_SOAK"))
RUNS = 20 if SOAK else 1


@pytest.fixture
def busy_cores():
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count() * SOAK)]
    yield
    for spinner in spinners:
        spinner.kill()
        spinner.wait()


def judged(launcher, cases, without=None):
    with launcher, Judge(launcher, strict=True) as judge:
        if without:
            judge.greeting.capabilities.remove(without)
        return [judge.judge(case)[0] for case in cases]


def case_of(*steps):
    return Case(id="lock/test", requirements=["LCK-2"], steps=list(steps))


@pytest.mark.needs("strace")
@pytest.mark.parametrize("fault", ["check-then-unlink", "read-again-then-unlink"])
def test_an_unsafe_breaker_is_caught_on_every_run(busy_cores, fault):
    cases = load_cases(only=["lock"], text="two-breakers/dead") + load_cases(only=["lock"], text="any-format")
    with planting.planted(planting.edits_named(f"lock/{fault}"), REFERENCE_ADAPTER) as command:
        results = judged(Launcher(command), cases * RUNS)
    assert [result.message for result in results] == ["A acknowledged the row A1, and it is lost"] * 2 * RUNS
    assert "is held there" in results[0].details["timeline"]


@pytest.mark.skipif(not SOAK, reason="one run is part of test_implementations.py")
@pytest.mark.needs("strace", "node")
@pytest.mark.parametrize("port", ["reference", "node"])
def test_a_safe_lock_passes_on_every_run(busy_cores, node_adapter, port):
    cases = load_cases(only=["lock"], text="LCK-10") + load_cases(only=["lock"], text="race/upset")
    results = judged(Launcher(node_adapter if port == "node" else REFERENCE_ADAPTER), cases * RUNS)
    assert [(result.id, result.message) for result in results if result.outcome != "passed"] == []


@pytest.mark.needs("node", "go")
def test_three_languages_share_a_table_through_kills(node_adapter, go_adapter):
    class Alternating(Launcher):
        commands = cycle([REFERENCE_ADAPTER, node_adapter, go_adapter])

        def spawn(self, *arguments):
            self.command = next(self.commands)
            return super().spawn(*arguments)

    writes, kills = (2500, 100) if SOAK else (50, 5)
    race = {"do": "lock.race", "writers": 4, "writes": writes, "kills": kills, "pauses": kills}
    with patch.object(History, "judge", autospec=True, side_effect=History.judge) as judge:
        [result] = judged(Alternating([]), [case_of(race, {"do": "lock.judge"})])
    assert result.outcome == "passed", (result.message, result.details)

    [history] = judge.call_args.args
    answers = Counter((write.pending.adapter.greeting.name, write.result is not None) for write in history.writes)
    print(answers)
    assert len(history.writes) == 4 * writes + 1
    assert sum(what == "gets SIGKILL" for _, _, what in history.notes) == kills
    assert len([name for name, is_acknowledged in answers if is_acknowledged]) == 3


def test_a_lock_of_undeclared_format_survives_kills():
    race = {"do": "lock.race", "writers": 2, "writes": 20, "kills": 2}
    [result] = judged(Launcher(REFERENCE_ADAPTER), [case_of(race, {"do": "lock.judge"})], without="lock-file")
    assert result.outcome == "passed", result.message


@pytest.mark.needs("strace")
def test_a_slow_port_with_no_lock_settings_is_waited_for(monkeypatch):
    monkeypatch.setattr(schedules, "_GLANCE_SECONDS", 0)  # as if the port never got anywhere within a glance
    cases = [
        case for text in ("lock/traced/", "any-format", "killed/breaking") for case in load_cases([], ["lock"], text)
    ]
    results = judged(Launcher(REFERENCE_ADAPTER), cases, without="lock-settings")
    assert {(result.outcome, result.message) for result in results} == {("passed", "")}


def test_without_strace_a_forced_schedule_is_skipped(monkeypatch):
    monkeypatch.setenv("PATH", "")
    [result] = judged(Launcher(REFERENCE_ADAPTER), load_cases(only=["lock"], text="table-synced"))
    assert (result.outcome, result.message) == ("skipped", "strace is not installed")


@pytest.mark.parametrize(
    "rename",
    [
        'rename("/a b/t.1", "/a b/registry.tsv") = 0',
        'renameat(AT_FDCWD</home>, "/a b/t.1", AT_FDCWD</home>, "/a b/registry.tsv") = 0',
        'renameat2(5</a b>, "t.1", 5</a b>, "registry.tsv", 0 <unfinished ...>',
        r'rename("/\350\241\250 \"/t.1", "/\350\241\250 \"/registry.tsv"',
    ],
)
def test_a_trace_is_read_on_x86_64_and_on_arm(rename):
    lines = ['pwrite64(7</a b/t.1>, ""..., 9, 0) = 9', "fdatasync(7</a b/t.1>) = 0", rename]
    write, sync, last = parse_calls("\n".join(f"12    1.5 {line}" for line in lines))
    assert (last.replaces_table, last.subject) == (True, "t.1")
    assert (schedules.is_synced("t.1", [write, sync]), schedules.is_synced("t.1", [sync, write])) == (True, False)
