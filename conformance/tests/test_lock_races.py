"""The lock profile's verdicts do not depend on luck. MUSTER_SOAK=1 runs these at full length."""

import os
import subprocess
import sys
from collections import Counter
from itertools import cycle
from unittest.mock import patch

import pytest

from muster_conformance.adapters.launcher import REFERENCE_ADAPTER, Launcher
from muster_conformance.catalogue.cases import Case, load_cases
from muster_conformance.judging.judge import Judge
from muster_conformance.power import planting
from muster_conformance.profiles.lock.history import History
from muster_conformance.profiles.lock.steps import schedules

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


def cases_with(text):
    return [case for case in load_cases(only=["lock"]) if text in case.id or text in case.requirements]


def case_of(*steps):
    return Case(id="lock/test", requirements=["LCK-2"], steps=list(steps))


@pytest.mark.parametrize("fault", ["check-then-unlink", "read-again-then-unlink"])
def test_an_unsafe_breaker_is_caught_on_every_run(busy_cores, fault):
    cases = cases_with("two-breakers/dead") + cases_with("any-format")
    with planting.planted(planting.edits_named(f"lock/{fault}"), REFERENCE_ADAPTER) as command:
        results = judged(Launcher(command), cases * RUNS)
    assert [result.message for result in results] == ["A acknowledged the row A1, and it is lost"] * 2 * RUNS
    assert "is held there" in results[0].details["timeline"]


@pytest.mark.skipif(not SOAK, reason="one run is part of test_implementations.py")
@pytest.mark.needs("node")
@pytest.mark.parametrize("port", ["reference", "node"])
def test_a_safe_lock_passes_on_every_run(busy_cores, node_adapter, port):
    cases = cases_with("LCK-10") + cases_with("race/upset")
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


def test_a_slow_port_with_no_lock_settings_is_waited_for(monkeypatch):
    monkeypatch.setattr(schedules, "_GLANCE_SECONDS", 0)  # as if the port never got anywhere within a glance
    cases = [case for text in ("lock/traced/", "any-format", "killed/breaking") for case in cases_with(text)]
    results = judged(Launcher(REFERENCE_ADAPTER), cases, without="lock-settings")
    assert {(result.outcome, result.message) for result in results} == {("passed", "")}


def test_a_port_that_cannot_pause_is_held_inside_its_lock_by_the_gate():
    cases = [case for text in ("file/content", "release/by-token") for case in cases_with(text)]
    results = judged(Launcher(REFERENCE_ADAPTER), cases, without="lock-update")
    assert {result.outcome for result in results} == {"passed"}
    for fault, case in ("one-token", cases[0]), ("releases-any-lock", cases[1]):
        with planting.planted(planting.edits_named(f"lock/{fault}"), REFERENCE_ADAPTER) as command:
            assert judged(Launcher(command), [case], without="lock-update")[0].outcome == "failed"


def test_a_fault_that_never_strikes_is_no_pass():
    trace = {"do": "lock.trace", "on": "A", "at": "break", "nth": 9}, {"do": "lock.begin", "on": "A", "wid": "A1"}
    cases = [case_of(*trace, {"do": "lock.struck", "on": "A", "optional": optional}) for optional in (False, True)]
    results = judged(Launcher(REFERENCE_ADAPTER), cases)
    assert [(result.outcome, result.applicable) for result in results] == [("skipped", True), ("skipped", False)]


def test_a_port_that_never_syncs_the_folder_is_told_just_that():
    with planting.planted(planting.edits_named("lock/no-folder-sync"), REFERENCE_ADAPTER) as command:
        results = judged(Launcher(command), cases_with("folder-sync"))
    assert [result.message for result in results] == [
        "the port does not sync the folder",
        "the folder was not synced after the rename",
    ]
