"""Gathers the evidence on unfinished rows, and has the core judge it. Nothing here writes."""

from collections.abc import Callable
from typing import NamedTuple

from muster.core.dispatcher.findings import Finding, Round
from muster.core.dispatcher.sessions import state_of
from muster.core.engine.deliverables import NOTHING, Deliverable
from muster.core.engine.verdicts import Owner
from muster.core.registry.row import Row, Status
from muster.runtime.dispatcher.folder import BaseFolder

UNFINISHED = Status.PROVISIONING, Status.RUNNING


class Survey(NamedTuple):
    """`foreign` counts the unfinished rows that are not ours to judge. `sidecars` has those of each retry."""

    findings: list[Finding]
    foreign: int
    duplicates: set[str]
    indebted: list[Row]
    deliverables: dict[str, Deliverable]
    sidecars: dict[str, dict[str, str]]


def survey(
    base: BaseFolder, round_: Round, rows: list[Row], indebted: list[Row], owner_of: Callable[[Row], Owner]
) -> Survey:
    """The `indebted` rows are not judged. Their receipts need their deliverables, which the same listing gives."""
    repeated = round_.table.repeated_wids
    unfinished = [row for row in rows if row.status in UNFINISHED]
    owned = [(row, owner_of(row)) for row in unfinished if row.wid not in repeated]
    ours = [(row, owner) for row, owner in owned if owner != "other"]

    quiet = [row.wid for row, owner in ours if state_of(row, round_.sessions, owner == "own") != "running"]
    deliverables = base.deliveries.find(round_.table, {*quiet, *(row.wid for row in indebted)})
    findings, sidecars = [], {}
    for row, owner in ours:
        finding = round_.judge(row, owner, deliverables.get(row.wid, NOTHING))
        if finding.rule.then == "retry":
            try:
                sidecars[row.wid] = base.sidecars.read(row.wid)
                finding = round_.judge(row, owner, NOTHING, sidecars[row.wid])
            except (OSError, UnicodeError) as error:
                finding = round_.judge(row, owner, Deliverable("unknown", reason=f"a sidecar is unreadable: {error}"))
        findings.append(finding)
    duplicates = repeated.intersection(row.wid for row in unfinished + indebted)
    return Survey(findings, len(owned) - len(ours), duplicates, indebted, deliverables, sidecars)
