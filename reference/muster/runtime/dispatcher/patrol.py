"""One round: survey, act on each finding, and then pay what the verdicts owe."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

from muster.core.dispatcher import workers
from muster.core.dispatcher.debts import indebted_rows, with_debts
from muster.core.dispatcher.findings import Finding, Round
from muster.core.dispatcher.messages import Failed
from muster.core.dispatcher.sessions import state_of
from muster.core.dispatcher.spawned import compare_with_table
from muster.core.edits import after_event, with_tokens
from muster.core.registry.row import Row
from muster.runtime.dispatcher.context import Context
from muster.runtime.dispatcher.debts import pay_debts
from muster.runtime.dispatcher.spawning import launch
from muster.runtime.dispatcher.survey import Survey, survey

T = TypeVar("T")


class Patrol:
    """Between rounds it remembers only what it has said, so as not to say it again."""

    def __init__(self) -> None:
        self._alerted: set[str] = set()
        self._foreign = 0

    async def run_round(self, context: Context) -> None:
        await context.ledger.commit()  # whatever is owed
        spawned = dict(context.spawned)  # before the table is read, which then has to have them all
        table = await context.read()
        sessions = await context.sessions_if_known()
        round_ = Round(table, sessions, context.settings.watch, context.clock(), context.zone)
        found = await context.offload(
            lambda: survey(context.base, round_, table.rows, indebted_rows(table), context.owner)
        )
        finished, damage = compare_with_table(spawned, table)
        self._report(context, found, damage)
        for wid in finished:
            context.spawned.pop(wid, None)

        # A damaged row is no evidence against a worker that is still at work (DSP-54).
        at_work = {wid for wid in damage if state_of(spawned[wid], sessions, is_own=True) == "running"}
        left_alone = context.starting | at_work
        due = [each for each in found.findings if each.is_change and each.row.wid not in left_alone]
        await asyncio.gather(*(_apart(context, finding.row, _act(context, finding, found)) for finding in due))

        indebted = found.indebted
        if due:
            after = await context.read()
            indebted = await context.offload(lambda: indebted_rows(after))
        ours = [row for row in indebted if context.owner(row) != "other" and row.wid not in found.duplicates]
        payments = [_apart(context, row, pay_debts(context, row, found.deliverables)) for row in ours]
        await context.ledger.commit(*filter(None, await asyncio.gather(*payments)))

    def _report(self, context: Context, found: Survey, damage: dict[str, str]) -> None:
        worries = [f"{each.row.wid} stays {each.row.status}: {each.worry}" for each in found.findings if each.worry]
        worries += [f"{wid} has several rows, so nothing is done for it" for wid in sorted(found.duplicates)]
        worries += [f"{wid} is ours and has no verdict yet, but {what}" for wid, what in damage.items()]
        context.alert(*(worry for worry in worries if worry not in self._alerted))
        if found.foreign != self._foreign:
            context.log(f"foreign rows that are left to their owners: {found.foreign}")
        self._alerted, self._foreign = set(worries), found.foreign


async def _apart(context: Context, row: Row, work: Awaitable[T]) -> T | None:
    """Keeps one row's trouble from the others (DSP-21)."""
    try:
        return await work
    except Exception as error:
        context.alert(f"{row.wid} is left for a later round: {error}")
        return None


async def _act(context: Context, finding: Finding, found: Survey) -> None:
    if finding.is_verdict:
        await _give_verdict(context, finding)
    elif finding.rule.then == "promote":
        await _promote(context, finding.row, finding.session)
    else:
        await _retry(context, finding.row, found.sidecars[finding.row.wid])


async def _promote(context: Context, row: Row, session: str) -> None:
    def edit(row: Row) -> Row:
        return after_event(with_tokens(context.claimed(row), {"sess": session}), "start", context.clock())

    await context.write(row, edit)
    context.log(f"{row.wid} RUNNING: reconciled with the session {session or '(none)'}")


async def _give_verdict(context: Context, finding: Finding) -> None:
    base, wid = context.base, finding.row.wid
    told_itself = finding.deliverable.outcome != "none" and base.deliveries.has_marker(wid, workers.OWN_RECEIPT)
    marked = base.sidecars.has(wid, ".autoDelete")

    def edit(row: Row) -> Row:
        row = finding.close(context.claimed(row), context.clock())
        return with_debts(row, context.settings.watch, told_itself=told_itself, marked=marked)

    await context.write(finding.row, edit)
    if finding.rule.then == "finish":
        context.log(f"{wid} DONE: {finding.deliverable.name or 'it reported to the inbox'}")
    else:
        context.alert(f"{wid} FAILED: {finding.reason}")


async def _retry(context: Context, row: Row, sidecars: dict[str, str]) -> None:
    old_session, count = row.get("sess"), {"retries": str(workers.retries_made(row, sidecars))}
    if old_session and not await context.is_stopped(old_session):
        context.log(f"{row.wid} is not retried: {old_session} is running after all")
        return
    row = await context.write(row, lambda row: after_event(with_tokens(row, count), "retry", context.clock()))
    retries = row.tokens["retries"]

    def count_it() -> None:
        errors = context.base.sidecars.write(row.wid, {".retries": retries})
        context.alert(f"{row.wid} has no deliverable, and gets retry {retries}", *(f"{row.wid}: {e}" for e in errors))

    with suppress(Failed):  # which is in the row and the logs
        await launch(context, workers.remembered(row, sidecars, context.settings), row, count_it, is_retry=True)
