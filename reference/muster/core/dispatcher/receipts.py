"""What follows a verdict: the fallback receipt, and then archiving.

How it works. The write that gives a verdict also notes in the row what is pending (DSP-37). Every round then does what
is pending in each terminal row, and notes the outcome.

What it keeps true:

- A crash loses no receipt, since the row says that it is due until it has been accepted.
- An accepted receipt is not sent again: the marker, and failing that the dispatcher's memory, says that it went.
"""

from muster.core.dispatcher import effects, workers
from muster.core.dispatcher.context import Context
from muster.core.dispatcher.effects import Alert, HasMarker, Log, Now, Operation
from muster.core.dispatcher.listing import is_deleted
from muster.core.dispatcher.messages import Failed
from muster.core.dispatcher.sessions import RecipientGone
from muster.core.dispatcher.settings import Watch
from muster.core.edits import is_terminal, with_tokens
from muster.core.engine.deliverables import Deliverable
from muster.core.registry.revisions import Revision
from muster.core.registry.row import Row, Status
from muster.core.registry.table import Table

PENDING = "pending"


def due_after(row: Row, status: Status, deliverable: Deliverable, watch: Watch) -> Operation[dict[str, str]]:
    """Gives the tokens that note what is pending once the patrol has given `row` this status (DSP-37)."""
    tokens = {}
    sent_its_own = deliverable.outcome != "none" and (yield from HasMarker(row.wid, workers.OWN_RECEIPT))
    if row.get("report_to") and watch.auto_receipt and not sent_its_own:  # DSP-33
        tokens["notify"] = PENDING
    auto_delete = row.get("autodel") == "1" or (yield from effects.HasSidecar(row.wid, ".autoDelete"))
    if status is Status.DONE and auto_delete:  # DSP-36
        tokens["archived"] = PENDING
    return tokens


def is_deliverable_to(recipient: str) -> bool:
    """Tells whether a recipient is a session, as only a session gets a receipt (DSP-33)."""
    return recipient.startswith("session-")


def pending_rows(table: Table) -> list[Row]:
    """Lists the terminal rows that await their receipt or their archiving."""
    return table.rows_that(_has_work_pending, mentioning=f"={PENDING}")


def _has_work_pending(row: Row) -> bool:
    return is_terminal(row.status) and PENDING in (row.get("notify"), row.get("archived"))


def do_pending(context: Context, row: Row, deliverable: Deliverable) -> Operation[Revision | None]:
    """Does what is pending in a row, and gives the change that notes the outcome, which the round saves."""
    if context.owner(row) == "dead":  # DSP-29
        now = yield from Now()
        row = yield from context.write(row, lambda row: context.claimed(row, now))
    outcomes = {}
    if row.get("notify") == PENDING and context.settings.watch.auto_receipt:
        outcomes["notify"] = yield from _notify(context, row, deliverable)
    if row.get("archived") == PENDING:
        outcomes["archived"] = yield from _archive(context, row)
    done = {key: outcome for key, outcome in outcomes.items() if outcome != PENDING}
    return Revision(row, lambda row: with_tokens(row, done)) if done else None


def _notify(context: Context, row: Row, deliverable: Deliverable) -> Operation[str]:
    """Sends the receipt unless it has gone already (DSP-35), and gives the new value of the token `notify`."""
    settings, wid, recipient = context.settings, row.wid, row.get("report_to") or ""
    if wid in context.memory.unmarked or (yield from HasMarker(wid, workers.FALLBACK_RECEIPT)):
        return ""
    if not is_deliverable_to(recipient):
        yield Alert([f"{wid}: its receipt cannot be delivered, since {recipient!r} is no session"])
        return "undeliverable"
    if deliverable.name:  # DSP-34: the receipt says where the report is, or should have been
        report = workers.in_results(deliverable.name, settings)
    else:
        names = yield from effects.ReadShortNames([wid])
        report = workers.report_path(wid, names.get(wid, ""), settings)

    try:
        yield from _send(context, recipient, context.wording.receipt(row, report))
    except Failed as failed:
        if isinstance(failed.__cause__, RecipientGone):
            yield Alert([f"{wid}: its receipt cannot be delivered to {recipient}: {failed}"])
            return "undeliverable"
        yield Alert([f"{wid}: its receipt did not reach {recipient}, and waits for the next round: {failed}"])
        return PENDING  # so `pending_rows` gives the row to the next round
    yield Log([f"{wid}: a fallback receipt went to {recipient}"])
    try:
        yield effects.WriteMarker(wid, workers.FALLBACK_RECEIPT)
    except OSError as error:
        context.memory.unmarked.add(wid)  # the row may not get saved either
        yield Alert([f"{wid}: its receipt was sent, but the marker was not written: {error}"])
    return ""


def _send(context: Context, recipient: str, text: str) -> Operation[None]:
    """Tries a receipt until it is accepted, and at least once (DSP-35). Raises the failure of the last try."""
    watch = context.settings.watch
    for _ in range(watch.auto_receipt_retries - 1):
        try:
            yield from context.ask("prompt", recipient, text)
            return
        except Failed as failed:
            if isinstance(failed.__cause__, RecipientGone):
                raise
        yield effects.Pause(watch.auto_receipt_retry_ms)
    yield from context.ask("prompt", recipient, text)


def _archive(context: Context, row: Row) -> Operation[str]:
    """Tries once to archive the session (DSP-36), and gives the new value of the token `archived`."""
    session = row.get("sess")
    if not session or is_deleted(row):
        return ""
    try:
        yield from context.ask("archive", session)
    except Failed as failed:
        yield Alert([f"{row.wid}: its session {session} was not archived: {failed}"])
        return "failed"
    yield Alert([f"{row.wid}: its session {session} was archived"])  # DSP-58
    return "ok"
