"""What follows a verdict: the fallback receipt, and then archiving."""

import asyncio
from collections.abc import Mapping

from muster.core.dispatcher import workers
from muster.core.dispatcher.debts import PENDING, is_deliverable_to
from muster.core.dispatcher.listing import is_deleted
from muster.core.dispatcher.messages import Failed
from muster.core.edits import with_tokens
from muster.core.engine.deliverables import NOTHING, Deliverable
from muster.core.registry.revisions import Revision
from muster.core.registry.row import Row
from muster.runtime.dispatcher.context import Context
from muster.runtime.dispatcher.host import RecipientGone


async def pay_debts(context: Context, row: Row, deliverables: Mapping[str, Deliverable]) -> Revision | None:
    """Gives the change that strikes out what was paid. Saving it can wait, since paying again does no harm."""
    if context.owner(row) == "dead":
        row = await context.write(row, context.claimed)
    states = {}
    if row.get("notify") == PENDING and context.settings.watch.auto_receipt:
        states["notify"] = await _notify(context, row, deliverables.get(row.wid, NOTHING))
    if row.get("archived") == PENDING:
        states["archived"] = await _archive(context, row)
    paid = {key: state for key, state in states.items() if state != PENDING}
    return Revision(row, lambda row: with_tokens(row, paid)) if paid else None


async def _notify(context: Context, row: Row, deliverable: Deliverable) -> str:
    """Gives the new value of `notify`."""
    base, settings, wid, recipient = context.base, context.settings, row.wid, row.get("report_to") or ""
    if wid in context.unmarked or base.deliveries.has_marker(wid, workers.FALLBACK_RECEIPT):
        return ""
    if not is_deliverable_to(recipient):
        context.alert(f"{wid}: its receipt cannot be delivered, since {recipient!r} is no session")
        return "undeliverable"
    if deliverable.name:
        report = workers.in_results(deliverable.name, settings)
    else:
        report = workers.report_path(wid, base.sidecars.short_names([wid]).get(wid, ""), settings)
    try:
        if not await _send(context, wid, recipient, context.wording.receipt(row, report)):
            return PENDING
    except RecipientGone as gone:
        context.alert(f"{wid}: its receipt cannot be delivered to {recipient}: {gone}")
        return "undeliverable"
    try:
        base.deliveries.write_marker(wid, workers.FALLBACK_RECEIPT)
    except OSError as error:
        context.unmarked.add(wid)  # the row may not get saved either, and the receipt is never sent again (DSP-35)
        context.alert(f"{wid}: its receipt was sent, but the marker was not written: {error}")
    return ""


async def _send(context: Context, wid: str, recipient: str, text: str) -> bool:
    watch = context.settings.watch
    for attempt in range(max(1, watch.auto_receipt_retries)):
        if attempt:
            await asyncio.sleep(watch.auto_receipt_retry_ms / 1000)
        try:
            await context.ask("sessions.prompt", context.host.prompt, recipient, text)
        except Failed as failed:
            if isinstance(failed.__cause__, RecipientGone):
                raise failed.__cause__ from None
            reason = str(failed)
        else:
            context.log(f"{wid}: a fallback receipt went to {recipient}")
            return True
    context.alert(f"{wid}: its receipt did not reach {recipient}, and waits for the next round: {reason}")
    return False


async def _archive(context: Context, row: Row) -> str:
    """Gives the new value of `archived`."""
    session = row.get("sess")
    if not session or is_deleted(row):
        return ""
    try:
        await context.ask("workspace.archiveSession", context.host.archive, session)
    except Failed as failed:
        context.alert(f"{row.wid}: its session {session} was not archived: {failed}")
        return "failed"
    context.alert(f"{row.wid}: its session {session} was archived")
    return "ok"
