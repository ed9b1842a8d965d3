"""Sweeps choose their points well, catch what only trouble brings out, and save findings that replay."""

import json

import pytest

from muster_conformance.catalogue.cases import Case, Fixture, write_fixture
from muster_conformance.sweeps.exploration import sweepable_cases
from muster_conformance.sweeps.likeness import log_folder_points, unlike_points
from muster_conformance.sweeps.points import FOLDER, LOCK, LOG, Event, Fault, Point
from muster_conformance.sweeps.steps import as_step


def events_of(*points, **fields):
    return [Event(Point(*point), 0, "engine.tick", **{"is_locked": False} | fields) for point in points]


def test_of_points_that_are_alike_one_is_tried_unless_all_are_asked_for():
    first, seen = events_of(("open", "results", 1), ("open", "results", 2)), set()
    later = events_of(("open", "results", 3), previous="RUNNING to DONE")

    assert [point.nth for point in unlike_points(first + later, "error", "unlike", seen)] == [1, 3]
    assert list(unlike_points(first, "error", "unlike", seen)) == []
    assert [point.nth for point in unlike_points(first + later, "error", "all", seen)] == [1, 2, 3]


def test_a_rival_is_not_let_in_where_it_could_only_wait_for_the_lock():
    events = events_of(("take", LOCK)) + events_of(("open", "registry.tsv"), is_locked=True)
    assert list(unlike_points(events, "rival", "all", set())) == [Point("take", LOCK)]


def test_a_folder_is_made_for_a_log_only_if_it_is_made_before_each_opening():
    events = events_of(("mkdir", FOLDER, 1), ("take", LOCK), ("mkdir", FOLDER, 2), ("stat", LOG), ("create", LOG))
    assert log_folder_points(events) == {Point("mkdir", FOLDER, 2)}
    assert log_folder_points(events + events_of(("create", LOG, 2))) == set()


def test_explore_refuses_what_cannot_be_swept(muster):
    for words, reason in [
        (["--profile=frames"], "makes no calls"),
        (["--profile=engine", "--add", "true {table} {wid}"], "for the profile lock"),
    ]:
        finished = muster("explore", *words)
        assert finished.returncode == 2
        assert reason in finished.stderr


def test_a_case_that_needs_the_real_timer_or_another_pid_is_not_swept():
    names = {case.id for case in sweepable_cases("dispatcher")}
    assert "dispatcher/timer/outlives-an-unreadable-table" in names
    assert not names & {"dispatcher/timer/real", "dispatcher/foreign/left-alone/really-alive"}


@pytest.mark.ports
@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("engine/writing/spawn-goes-on", Fault("stall", Point("engine.turn"))),
        ("engine/writing/spawn-goes-on", Fault("kill", Point("stat", "registry.tsv"))),
        ("engine/spawn/taken-since-start", Fault("outage", Point("stat", "registry.tsv"))),
        ("engine/evidence/not-judged/and-a-foreign-row", Fault("error", Point("open", "results", 2))),
        ("dispatcher/timer/outlives-an-unreadable-table", Fault("stall", Point("dispatcher.sessions"))),
        ("dispatcher/timer/outlives-an-unreadable-table", Fault("error", Point("dispatcher.prompt"))),
        ("dispatcher/debts/none-unless-due", None),
        ("dispatcher/delete/allowed/recipient", Fault("lasting-error", Point("stat", "sessions/*/"))),
        ("dispatcher/delete/spelling-of-the-root/linked-root", Fault("lasting-error", Point("stat", "sessions/*/*"))),
    ],
    ids=str,
)
def test_the_reference_is_not_blamed(muster, tmp_path, name, fault):
    [case] = [each for each in sweepable_cases(name.partition("/")[0]) if each.id == name]
    broken = Case(id=name, requirements=case.requirements, needs=case.needs, steps=[as_step(case, fault)])
    write_fixture(tmp_path / "play.json", Fixture(format=1, about="One play.", cases=[broken]))
    checked = muster("check", "--strict", "--cases=play.json")
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.ports
@pytest.mark.parametrize(
    ("fault", "sweep", "requirement"),
    [
        ("dispatcher/unmade-log-folder-ends-the-round", "dispatcher/sweep/rounds", "DSP-38"),
        ("dispatcher/timer-dies-with-a-round", "dispatcher/sweep/timed-round", "INV-9"),
        ("dispatcher/failed-row-awaits-archiving", "dispatcher/sweep/rounds", "INV-3"),
        ("engine/shutdown-does-not-wait", "engine/sweep/waits", "INV-7"),
    ],
)
def test_a_sweep_alone_names_the_promise_that_is_broken(muster, tmp_path, fault, sweep, requirement):
    muster("check", "-k", sweep, "--planted", fault, "--json", "run.json")
    [case] = json.loads((tmp_path / "run.json").read_text())["cases"]
    assert (case["outcome"], case["requirements"]) == ("failed", [requirement])


@pytest.mark.ports
def test_explore_saves_a_finding_that_fails_until_the_port_is_mended(muster, tmp_path):
    names = [case.id for case in sweepable_cases("engine")]
    shard = f"{names.index('engine/shutdown/leaves-other-rows/no-owner') + 1}/{len(names)}"
    faulty = "--planted", "engine/shutdown-throws-on-a-read"

    explored = muster("explore", "--profile=engine", "--shard", shard, "--json=run.json", "--html=run.html", *faulty)
    [swept] = json.loads((tmp_path / "run.json").read_text())["swept"]
    finding = swept["findings"][0]
    assert (explored.returncode, swept["keeps_its_promises"], finding["requirements"]) == (1, "no", ["ENG-75"])
    assert finding["message"].startswith("when opening registry.tsv")
    assert finding["message"] in explored.stdout
    assert finding["message"] in (tmp_path / "run.html").read_text()

    assert muster("check", "--cases=muster-findings", "-k", finding["id"], *faulty).returncode == 1
    assert muster("check", "--cases=muster-findings", "-k", finding["id"]).returncode == 0


@pytest.mark.ports
def test_a_sweep_goes_past_a_case_whose_table_cannot_be_read(muster, tmp_path):
    step = {"do": "lock.sweep", "cases": ["lock/replace/link-loop", "lock/replace/mode/600"], "troubles": ["kill"]}
    sweep = Case(id="lock/sweep/loop", requirements=["LCK-40"], steps=[step])
    write_fixture(tmp_path / "sweep.json", Fixture(format=1, about="One sweep.", cases=[sweep]))
    checked = muster("check", "--strict", "--cases=sweep.json")
    assert checked.returncode == 0, checked.stdout + checked.stderr
