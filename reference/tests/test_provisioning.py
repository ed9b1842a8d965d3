"""A spawn and a retry as the pure core runs them, with no file, host or event loop."""

from datetime import UTC

import pytest

from muster.core.dispatcher import effects, provisioning
from muster.core.dispatcher.context import Context, Memory
from muster.core.dispatcher.messages import Failed, Spawn
from muster.core.dispatcher.settings import Settings
from muster.core.dispatcher.wording import Wording
from muster.core.engine.deliverables import NOTHING
from muster.core.machines import machine
from muster.core.registry.ownership import Process
from muster.core.registry.revisions import revise
from muster.core.registry.table import Table

CALLS = ["workspace", "create", "rename", "select_model", "prompt"]
ANSWERS = {"workspace": "workspace-1", "create": ("session-2", None), "cancel": True}
RESULTS = {effects.Now: 0, effects.FindOldReport: NOTHING, effects.ReadInbox: set(), effects.WriteSidecars: []}


class World:
    """Lists each host call and each saved status. The call `failing` fails, and at `overtaking` the row moves on."""

    def __init__(self, table=b"", failing=None, overtaking=None):
        self.table, self.failing, self.overtaking, self.seen = Table(table), failing, overtaking, []
        self.context = Context(Settings(worker_base="/base"), UTC, Wording(), Process(7), lambda _: "alive", Memory())

    def carry_out(self, effect):
        match effect:
            case effects.Lengthy(work):
                return effects.run(work, self.carry_out)
            case effects.Commit(revisions):
                self.table, results = revise(self.table, revisions)
                self.seen.append(self.table.find("W1").status)
                return results
            case effects.CallHost(call):
                self.seen.append(call)
                if call == self.overtaking:
                    self.table = Table(self.table.to_bytes().replace(b"PROVISIONING", b"STOPPED"))
                if call == self.failing:
                    raise RuntimeError("no quota")
                return ANSWERS.get(call)
        return RESULTS.get(type(effect))

    def spawn(self):
        order = Spawn(wid="W1", brief="Count.", workspace="/srv")
        return effects.run(provisioning.spawn(self.context, order, "session-boss"), self.carry_out)


def test_a_spawn_writes_down_each_step_before_it_takes_the_next():
    world = World()
    assert world.spawn().session_id == "session-2"
    assert world.seen == ["PROVISIONING", *CALLS[:2], "PROVISIONING", *CALLS[2:], "RUNNING"]


@pytest.mark.parametrize("call", CALLS)
def test_a_call_that_fails_ends_the_spawn_and_fails_the_row(call):
    world = World(failing=call)
    with pytest.raises(Failed, match="no quota"):
        world.spawn()
    assert world.seen[world.seen.index(call) + 1 :] == (["cancel", "FAILED"] if call == "prompt" else ["FAILED"])
    assert (world.table.find("W1").get("notify"), world.context.memory.starting) == (None, set())


@pytest.mark.parametrize(("call", "tidying"), [("create", "archive"), ("prompt", "cancel")])
def test_the_session_of_a_row_that_has_moved_on_is_given_up(call, tidying):
    world = World(overtaking=call)
    with pytest.raises(Failed) as raised:
        world.spawn()
    assert (raised.value.step, world.seen[-3:]) == ("registry", [call, "STOPPED", tidying])


def test_a_retry_that_fails_is_counted_and_its_receipt_is_due():
    world = World(b"W1\t2026-03-01_12:00:00Z\tRUNNING\tproc=7 sess=session-1 report_to=session-boss\n", "create")
    effects.run(provisioning.retry(world.context, world.table.find("W1"), {".brief": "Count."}), world.carry_out)
    assert world.seen == ["cancel", "PROVISIONING", "create", "FAILED"]
    assert [world.table.find("W1").get(key) for key in ("retries", "notify")] == ["1", "pending"]


def test_the_table_has_the_states_of_the_model():
    assert machine("provisioning").states == list(provisioning.State)
