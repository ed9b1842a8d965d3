"""The engine's core runs with no event loop, file or clock, and an attempt moves as the chapter's rules say."""

import logging
from itertools import product
from unittest.mock import Mock

import pytest

from muster.core.engine import effects
from muster.core.engine.arguments import Spawn
from muster.core.engine.attempts import State, Workers
from muster.core.engine.engine import EngineMachine
from muster.core.engine.mail import MailQueues
from muster.core.engine.receipts import Receipts
from muster.core.engine.rows import Identity
from muster.core.engine.sessions import Sessions
from muster.core.machines import machine
from muster.core.registry.ownership import Process
from muster.core.registry.revisions import revise
from muster.core.registry.table import Table

GUARDS = ["has_agent", "has_returned", "has_report", "has_recipient", "was_held", "may_hold", "has_other_verdict"]


def expected(state, event, given):
    """The next state, written from the requirements. None means that the event is ignored."""
    if event == "called_off" and state not in ("ADDING", "ENDED"):
        return "ENDED"
    return {
        ("ADDING", "row_saved"): "IN_TURN" if given.has_agent else "REGISTERED",
        ("ADDING", "row_refused"): "ENDED",
        ("IN_TURN", "turn_ended"): "REPORTING",
        ("IN_TURN", "driver_exited"): "CLOSING",
        ("IN_TURN", "shut_down"): "ENDED",
        ("REPORTING", "report_written"): "CLOSING",
        ("REPORTING", "report_failed"): "HELD" if given.may_hold and given.has_returned else "CLOSING",
        ("CLOSING", "verdict_saved"): "ENDED",
        ("CLOSING", "verdict_dropped"): "HELD" if given.may_hold and not given.has_other_verdict else "ENDED",
        ("HELD", "try_again"): "CLOSING" if given.has_report else "REPORTING",
    }.get((state, event))


@pytest.mark.parametrize("state", State)
def test_every_event_under_every_combination_of_guards(state):
    attempts, model = machine("attempt", State), Mock()
    for event, values in product(attempts.events, product([True, False], repeat=len(GUARDS))):
        model.configure_mock(state=state, **dict(zip(GUARDS, values, strict=True)))
        has_moved = attempts.fire(model, event)
        assert (model.state if has_moved else None) == expected(state, event, model), (event, values)


def test_a_task_goes_from_spawn_to_receipt_by_effects_alone(caplog):
    caplog.set_level(logging.DEBUG)
    emitted, sessions, mail = [], Sessions(), MailQueues()
    workers = Workers(sessions, mail, Receipts("results", sessions, mail), emitted.append)
    workers.has_agent = True
    engine = EngineMachine(Identity(Process(7), "host"), workers)

    def saved(save, table):
        table, results = revise(table, [change.revision for change in save.changes])
        save.then(results, table, 0)
        return table

    table = saved(engine.spawn(Spawn("W1", "Go.", report_to="host"), now=0)[1], Table())
    emitted.pop().then(effects.Outcome("Twelve."), 5000)
    emitted.pop().then(OSError("the disk is full"), 6000)
    alert, deadline = emitted
    assert ("the disk is full" in alert.text, deadline.at, mail.pending("host")) == (True, 7000, 0)

    deadline.then(7000)
    emitted.pop().then("W1.md", 8000)
    assert saved(emitted.pop(), table).find("W1").get("ended_at") == "1970-01-01_00:00:08Z"
    assert [message.content for message in mail.poll("host")] == [
        "WORKER_W1_DONE OK (report: results/W1.md) 答复: Twelve."
    ]
    assert caplog.messages == []
