"""Which rows a dead process has left behind, and what becomes of them."""

from collections.abc import Callable, Mapping

from muster.core.deliverables import Deliverable
from muster.core.engine.rows import Identity
from muster.core.ownership import Process, owner_of
from muster.core.row import Row, Status
from muster.core.table import Table
from muster.core.verdicts import Decision, judge

SWITCH = "CELESTEA_WORKER_RECOVER"


def is_on(environment: Mapping[str, str]) -> bool:
    return environment.get(SWITCH) == "1"


def abandoned(table: Table, me: Identity, is_dead: Callable[[Process], bool]) -> list[Row]:
    """The RUNNING rows of this host whose owner is proved dead."""
    running = [row for row in table.rows if row.status is Status.RUNNING]
    foreign = [row for row in running if me.may_hold(row) and not me.owns(row)]
    return [row for row in foreign if (owner := owner_of(row)) and is_dead(owner)]


def decide(row: Row, deliverable: Deliverable) -> Decision:
    """Sessions and briefs died with their process, so neither age nor a retry can matter."""
    return Decision(row, judge("dead", "absent", deliverable.outcome, "unknown", "no-brief", True), deliverable)
