"""One round of the patrol.

How it works. A round reads the table, then asks for the host's list, and only then looks at the workers' files
(DSP-21). `judgements.py` puts that evidence to the decision tables. The round then makes every change side by side, so
that they share one write, and last does what is pending in the terminal rows.

What it keeps true:

- Nothing follows from a change that was not saved (DSP-30): receipts and archiving go by the table on the disk.
- One row's trouble does not reach another (DSP-63), and one round's does not reach the next (DSP-53).
"""

from collections.abc import Mapping

from muster.core.dispatcher import provisioning, receipts
from muster.core.dispatcher.context import Context
from muster.core.dispatcher.effects import Alert, Commit, Lengthy, Log, Now, Operation, RecallTable, T, Together
from muster.core.dispatcher.judgements import Evidence, RowJudgement, Survey
from muster.core.dispatcher.sessions import state_of
from muster.core.edits import after_event, is_terminal, with_tokens
from muster.core.engine.deliverables import NOTHING
from muster.core.registry.ownership import owner_of
from muster.core.registry.row import Row
from muster.core.registry.table import Table


def run_round(context: Context) -> Operation[None]:
    """Runs one round. An error that ends it early causes an alert, and nothing else (DSP-53)."""
    try:
        yield from _round(context)
    except Exception as error:
        yield Alert([f"a round was cut short: {str(error) or type(error).__name__}"])


def _round(context: Context) -> Operation[None]:
    memory = context.memory
    yield Commit([], keep=True)  # DSP-15: the writes that a busy lock put off
    spawned = dict(memory.spawned)  # before the table is read, which then has to have them all
    table = yield from context.read_table()
    sessions = yield from context.list_sessions()
    evidence = Evidence(table, sessions, context.settings.watch, (yield from Now()), context.zone)
    pending = receipts.pending_rows(table)
    survey = yield from Lengthy(evidence.survey(context.owner, pending))
    damaged = _damaged_rows(context, spawned, table)
    yield from _tell_of_rows_left(context, survey, damaged)

    # DSP-54: a damaged row is no evidence against a worker that is still at work.
    at_work = {wid for wid in damaged if state_of(spawned[wid], sessions, is_own=True) == "running"}
    left_alone = memory.starting | at_work
    changes = [each for each in survey.judgements if each.is_change and each.row.wid not in left_alone]
    if changes:
        yield Together([_apart(each.row, _change(context, each, survey)) for each in changes])
        pending = receipts.pending_rows((yield from RecallTable()))

    # DSP-29, DSP-37: what is pending is done in own rows and those of dead owners.
    ours = [row for row in pending if context.owner(row) != "other" and row.wid not in survey.duplicates]
    outcomes = yield from Together(
        [_apart(row, receipts.do_pending(context, row, survey.deliverables.get(row.wid, NOTHING))) for row in ours]
    )
    yield Commit([revision for revision in outcomes if revision], keep=True)


def _damaged_rows(context: Context, spawned: Mapping[str, Row], table: Table) -> dict[str, str]:
    """Says what is wrong with the row of each worker in `spawned`, and forgets those with a verdict (DSP-54)."""
    rows = {wid: found[-1] for wid, found in table.rows_by_wid(spawned).items() if found}
    damaged = {}
    for wid, written in spawned.items():
        row = rows.get(wid)
        if row is None:
            damaged[wid] = "its row has vanished from the table, or cannot be read"
        elif is_terminal(row.status):
            context.memory.spawned.pop(wid, None)
        elif owner_of(row) is None:
            damaged[wid] = "its row no longer names its owner, as happens when a spreadsheet adds quotes"
        elif written.get("sess") and not row.get("sess"):
            damaged[wid] = "its row does not name its session, as happens when an old copy of the table is saved"
    return damaged


def _tell_of_rows_left(context: Context, survey: Survey, damaged: Mapping[str, str]) -> Operation[None]:
    """Tells of the rows that the round leaves alone, unless the last round said the same (DSP-29, DSP-58)."""
    memory = context.memory
    alerts = [f"{each.row.wid} stays {each.row.status}: {each.alert}" for each in survey.judgements if each.alert]
    alerts += [f"{wid} has several rows, so nothing is done for it" for wid in sorted(survey.duplicates)]
    alerts += [f"{wid} is ours and has no verdict yet, but {damage}" for wid, damage in damaged.items()]
    yield Alert([alert for alert in alerts if alert not in memory.alerted])
    if survey.foreign_rows != memory.foreign_rows:
        yield Log([f"foreign rows that are left to their owners: {survey.foreign_rows}"])
    memory.alerted, memory.foreign_rows = set(alerts), survey.foreign_rows


def _apart(row: Row, work: Operation[T]) -> Operation[T | None]:
    """Keeps one row's trouble from the others (DSP-63)."""
    try:
        return (yield from work)
    except Exception as error:
        yield Alert([f"{row.wid} is left for a later round: {error}"])
        return None


def _change(context: Context, judgement: RowJudgement, survey: Survey) -> Operation[None]:
    if judgement.is_verdict:
        return _give_verdict(context, judgement)
    if judgement.rule.then == "promote":
        return _promote(context, judgement.row, judgement.session)
    return provisioning.retry(context, judgement.row, survey.sidecars[judgement.row.wid])


def _promote(context: Context, row: Row, session: str) -> Operation[None]:
    """Makes a PROVISIONING row RUNNING, with the session that matched, and claims it if it is foreign (DSP-31)."""
    now, sess = (yield from Now()), {"sess": session}
    yield from context.write(row, lambda row: after_event(with_tokens(context.claimed(row, now), sess), "start", now))
    yield Log([f"{row.wid} RUNNING: reconciled with the session {session or '(none)'}"])


def _give_verdict(context: Context, judgement: RowJudgement) -> Operation[None]:
    """Claims a dead owner's row (DSP-28, DSP-29), closes it, and notes what is pending (DSP-37), all in one write."""
    row, deliverable, now = judgement.row, judgement.deliverable, (yield from Now())
    due = yield from receipts.due_after(row, judgement.status, deliverable, context.settings.watch)
    yield from context.write(row, lambda row: with_tokens(judgement.verdict.give(context.claimed(row, now), now), due))
    if judgement.rule.then == "finish":
        yield Log([f"{row.wid} DONE: {deliverable.name or 'it reported to the inbox'}"])  # DSP-58
    else:
        yield Alert([f"{row.wid} FAILED: {judgement.reason}"])  # DSP-38
