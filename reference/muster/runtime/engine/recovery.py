"""Closes, at start-up, the rows that a dead process left RUNNING."""

import asyncio
import os
from collections.abc import Mapping
from functools import cache, partial
from typing import TYPE_CHECKING

from muster.core.engine.deliverables import Deliverable
from muster.core.engine.rows import abandoned
from muster.core.engine.verdicts import Decision, judge
from muster.core.registry.revisions import Revision, claim
from muster.core.registry.row import Row
from muster.runtime.results import find_deliverables

if TYPE_CHECKING:
    from muster.runtime.engine.engine import Engine

SWITCH = "CELESTEA_WORKER_RECOVER"


async def recover(engine: "Engine", environment: Mapping[str, str] = os.environ) -> list[str]:
    """Does nothing unless the environment asks for it. Returns the audit lines, which are also alerts."""
    return await engine.background.start(_recover(engine)) if environment.get(SWITCH) == "1" else []


async def _recover(engine: "Engine") -> list[str]:
    table, liveness, now = await engine.ledger.read(), cache(engine.liveness), engine.clock()
    rows = abandoned(table, engine.me, lambda owner: liveness(owner) == "dead")
    found = await asyncio.to_thread(find_deliverables, engine.reporter.results, table, [row.wid for row in rows])
    decisions = [_decide(row, found[row.wid]) for row in rows]
    engine.alert(*(f"not recovered: {decision}" for decision in decisions if not decision.is_verdict))
    verdicts = [decision for decision in decisions if decision.is_verdict]

    def claim_and_close(decision: Decision, row: Row) -> Row:
        return decision.close(claim(row, engine.me.process, now), now)

    results = await engine.ledger.commit(*(Revision(each.row, partial(claim_and_close, each)) for each in verdicts))
    audit = []
    for decision, result in zip(verdicts, results, strict=True):
        if isinstance(result, Row):
            engine.announce(result, decision.reason, decision.deliverable.name)
            audit.append(f"worker_recovered {result.wid} {result.status} by the rule {decision.rule.name}")
    engine.alert(*audit)
    return audit


def _decide(row: Row, deliverable: Deliverable) -> Decision:
    """Sessions and briefs died with their process, so neither age nor a retry can matter."""
    rule = judge("dead", "absent", deliverable.outcome, age="unknown", retry="no-brief", recovering=True)
    return Decision(row, rule, deliverable)
