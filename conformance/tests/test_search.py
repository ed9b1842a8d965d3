"""The search: its pure parts on values, and the whole on small real writers."""

import socketserver
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from muster_conformance.errors import Skip
from muster_conformance.explore import coverage, drawing, power_cut, search
from muster_conformance.explore.conflicts import Conflicts, Use
from muster_conformance.explore.history import EARLIER, Answered, Called, FileId, History, TableState
from muster_conformance.explore.invariants import violations
from muster_conformance.explore.orders import Choice, Option, Orders
from muster_conformance.explore.schedules import LOCK, TABLE, Scenario, Turn
from muster_conformance.explore.search import Search
from muster_conformance.explore.waiting import ROUNDS_OF_PROOF, Trail
from muster_conformance.explore.writers import Port

real = pytest.mark.skipif(sys.platform != "linux", reason="the gate needs Linux")

OLD, NEW = FileId(EARLIER, 1), FileId("A", 1)
THREE = ("port",) * 3


def rows(*wids):
    return b"".join(b"%s\t2026-03-01_12:00:00Z\tRUNNING\t\n" % wid.encode() for wid in wids)


def history_of(*events, **scenario):
    return History(Scenario(**scenario), TableState(OLD, rows("C")), list(events))


def saves(writer, *wids):
    return Called(writer, "rename", ("t", TABLE), OLD, NEW, table=TableState(NEW, rows(*wids)))


def acknowledges(writer, wid):
    return Answered(writer, wid, "acknowledged")


def first_violation(history):
    return next(((found.requirements[0], found.fatal) for found in violations(history)), None)


def test_schedules_come_by_preemptions_and_a_known_state_is_not_reached_twice():
    orders = Orders(bound=1)

    def option(writer, preempts, key):
        return Option((Turn(writer),), preempts, key)

    orders.add(orders.take(), [Choice((), 1, [option("B", True, 2), option("C", True, 3), option("A", False, 4)])])
    free = orders.take()
    orders.add(free, [Choice((), 3, []), Choice((), 1, []), Choice((), 9, [option("B", False, 5)])])
    costly = orders.take()
    orders.add(costly, [Choice((), 6, [option("A", True, 7)])])
    assert [(branch.key, branch.preemptions) for branch in (free, costly)] == [(4, 0), (2, 1)]
    assert orders.take() is None


def test_a_call_is_contested_once_another_writer_has_used_its_file():
    conflicts, creates, lists = Conflicts(), (Use("entries", "A1", True),), (Use("entries", "A1", False),)
    conflicts.record("A", creates + lists)
    conflicts.record("B", creates)
    assert (conflicts.is_contested("A", creates), conflicts.is_contested("A", lists)) == (False, True)
    conflicts.record("B", lists)
    assert (conflicts.is_contested("A", creates), conflicts.version) == (True, 1)


def test_a_round_is_polling_only_once_it_has_been_proved_so():
    def after(rounds, known):
        trail = Trail(known)
        for _ in range(rounds):
            trail.add("open", "B's", "another's", "the call")
            trail.add("read", "text", None, None)
        return trail.tries_to_repeat("open")

    known = set()
    assert after(3, known) == []
    assert after(ROUNDS_OF_PROOF, known) == after(1, known) == [("the call", "B's")]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([saves("A", "C", "A1"), acknowledges("A", "A1"), saves("B", "C", "A1", "B1")], None),
        ([saves("A", "C", "A1"), saves("B", "C", "B1")], None),
        ([saves("A", "C", "A1"), saves("B", "C", "B1"), acknowledges("A", "A1")], ("LCK-2", 1)),
        ([saves("A", "A1")], ("LCK-2", 0)),
        ([acknowledges("A", "A1")], ("LCK-2", 0)),
        ([saves("A", "C", "W1"), acknowledges("A", "W1"), acknowledges("B", "W1")], ("LCK-1", 2)),
        ([saves("A", "C", "A1"), Answered("A", "A1", "refused")], ("LCK-2", 1)),
        ([saves("A", "C", "A1"), Answered("A", "A1", "failed")], None),
        ([Called("A", "overwrite", (TABLE,), OLD, OLD, table=TableState(OLD, b""))], ("LCK-15", 0)),
        (
            [
                Called("A", "link", ("t", LOCK), None, NEW, has_effect=True),
                Called("B", "unlink", (LOCK,), NEW, NEW, has_effect=True, removes_lock=NEW),
            ],
            ("LCK-8", 1),
        ),
    ],
)
def test_a_history_is_judged_by_its_promises(events, expected):
    assert first_violation(history_of(*events)) == expected


@pytest.mark.parametrize(
    ("order", "broken"),
    [
        ("sync rename sync-folder answer", []),
        ("rename sync sync-folder answer", ["LCK-16"]),
        ("early-sync rename sync-folder answer", ["LCK-16", "LCK-17"]),
        ("sync rename answer sync-folder", ["LCK-17"]),
        ("sync sync-folder rename answer", ["LCK-17"]),
    ],
)
def test_a_power_cut_keeps_only_what_was_synced(order, broken):
    events = {
        "sync": Called("A", "sync", ("t",), NEW, NEW, syncs={NEW: rows("C", "A1")}),
        "early-sync": Called("A", "sync", ("t",), NEW, NEW, syncs={NEW: rows("C")}),
        "sync-folder": Called("A", "sync", (".",), None, None),
        "rename": saves("A", "C", "A1"),
        "answer": acknowledges("A", "A1"),
    }
    history = history_of(*map(events.get, order.split()), trouble="power-cut")
    assert [found.requirements[0] for found in power_cut.violations(history)] == broken


def test_coverage_tells_only_what_was_complete():
    searches = [
        coverage.Searched(Scenario(trouble="kill"), preemptions=3),
        coverage.Searched(Scenario(trouble="kill"), preemptions=1),
        coverage.Searched(Scenario(THREE), preemptions=-1, schedules=5),
    ]
    expected = "every order of 2 writers with up to 3 pre-emptions and 1 kill, from a table"
    assert list(coverage.describe(searches)) == [expected]


def test_a_drawing_is_read_back_for_html_whatever_its_files_are_called():
    history = history_of(Called("A", "lock", ("a | b\n",), NEW, NEW), saves("B"), start="dead-holder")
    opening, table = drawing.parsed(drawing.draw(history, next(violations(history)), {"port": "x|y"}))
    assert opening.startswith("A writer has been killed")
    assert table == [
        (False, ["A: x¦y", "B: x¦y"]),
        (False, ["flock a ¦ b␊: got it", ""]),
        (True, ["", "rename t to registry.tsv: rows (none)"]),
    ]


def small(style, *arguments, timeout=30):
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("small_lock_adapter.py")), style, *arguments]
    return Search({"port": Port(style, command)}, timeout)


def searched(search, scenario, bound):
    return search.search(scenario, bound, ["LCK-2"], lambda _: True)


@real
def test_the_orders_that_are_skipped_have_no_outcome_of_their_own(monkeypatch):
    def outcomes_and_runs():
        outcomes = set()

        def note(played, rules):
            events = played.history.events
            saved = tuple(event.table.content for event in events if isinstance(event, Called) and event.table)
            outcomes.add(saved[: len(THREE)])

        monkeypatch.setattr(search, "_finding_in", note)
        with small("flock-and-unlink") as whole:
            return outcomes, searched(whole, Scenario(THREE), 1).schedules

    reduced, few = outcomes_and_runs()
    monkeypatch.setattr(Conflicts, "_conflicts", lambda *_: True)
    monkeypatch.setattr(Orders, "_is_new", lambda *_: True)
    every, many = outcomes_and_runs()
    assert (reduced, few < many / 2) == (every, True)


@real
@pytest.mark.parametrize("style", ["flock", "lockf", "threads", "mkdir"])
def test_writers_that_block_or_poll_are_searched_to_the_end(style):
    with small(style) as whole:
        found = searched(whole, Scenario(), 2)
    assert (found.finding, found.preemptions, found.unrepeatable) == (None, 2, 0)


@real
@pytest.mark.parametrize("style", ["flock", "lockf"])
def test_a_killed_writers_lock_is_released(style):
    with small(style) as whole:
        found = searched(whole, Scenario(trouble="kill"), 0)
        assert (found.finding, found.gap, whole.crew.is_faithful) == (None, None, False)


@real
def test_a_race_that_needs_three_writers_is_found_shrunk_and_repeated():
    scenario = Scenario(THREE, "live-lock", coarse=True)
    with small("flock-and-unlink") as whole:
        assert searched(whole, Scenario(), 3).finding is None
        finding = searched(whole, scenario, 2).finding
        again = [whole.replay(scenario, finding.schedule, ["LCK-2"]).violation for _ in range(3)]
    assert (finding.violation.message.endswith("and it is lost"), again) == (True, [finding.violation] * 3)
    assert len(finding.schedule) <= 5


@real
def test_a_writer_that_looks_three_times_is_not_taken_for_one_that_polls():
    with small("looks-thrice") as whole:
        finding = whole._first_finding(
            coverage.Searched(Scenario(start="dead-holder", coarse=True)), 2, ["LCK-2"], lambda _: True
        )
    assert finding.schedule[0] == Turn("A", "unlink *")


@real
def test_a_search_in_which_no_writer_gets_past_the_lock_is_no_evidence():
    with small("mkdir") as whole:
        found = whole.search(Scenario(start="dead-holder"), 1, ["LCK-10"], lambda _: True)
    assert (found.finding, "in no order did one" in found.gap) == (None, True)


@real
def test_a_writer_that_waits_out_of_sight_is_not_judged():
    with small("socket") as whole:
        whole.starts.alone("port")
        whole.crew.writers_for(["port", "port"])
        whole.crew.timeout = 0.5
        with pytest.raises(Skip, match="While another was held"):
            searched(whole, Scenario(), 1)


@real
def test_a_port_whose_calls_a_daemon_makes_is_not_judged():
    class Daemon(socketserver.StreamRequestHandler):
        def handle(self):
            with open(self.rfile.readline().rstrip(b"\n"), "ab") as table:
                table.write(self.rfile.readline())

    with tempfile.TemporaryDirectory() as folder, socketserver.UnixStreamServer(f"{folder}/s", Daemon) as daemon:
        threading.Thread(target=daemon.handle_request, daemon=True).start()
        with small("daemon", f"{folder}/s") as whole, pytest.raises(Skip, match="were not seen"):
            searched(whole, Scenario(), 1)
