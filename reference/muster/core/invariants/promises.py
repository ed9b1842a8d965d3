"""The invariants that hold between the table and all else that a port does: its receipts, its turns and its replies."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from muster.core.edits import is_terminal
from muster.core.invariants.breach import Breach
from muster.core.registry.row import Row, Status

# A stopped worker may be told of as failed (ENG-25).
_AGREEING = {"DONE": [Status.DONE], "FAILED": [Status.FAILED, Status.STOPPED], "STOPPED": [Status.STOPPED]}
TERMINAL = Status.DONE, Status.FAILED, Status.STOPPED


class Receipt(NamedTuple):
    """A receipt that has been sent. `word` is the status that it names."""

    wid: str
    word: str


class Acknowledgement(NamedTuple):
    """What the reply to `request` says of a row: that it exists, has one of `statuses`, and has each of `keys`."""

    request: str
    wid: str
    statuses: Collection[str] = tuple(Status)
    keys: Collection[str] = ()


def repeated_start(wid: str, sessions: Sequence[str], row: Row | None) -> Iterator[Breach]:
    """INV-4. `sessions` are those that were given the worker's brief with no retry counted between them."""
    if len(sessions) > 1:
        yield Breach("INV-4", wid, f"the task of {wid} was started in {', and again in '.join(sessions)}", row, row)


def simultaneous_starts(wid: str, running: Sequence[str], row: Row | None) -> Iterator[Breach]:
    """INV-4. `running` are the sessions that are at work on the worker's task now."""
    if len(running) > 1:
        yield Breach("INV-4", wid, f"the worker {wid} runs twice, in {' and '.join(running)}", row, row)


def untrue_receipt(receipt: Receipt, row: Row | None) -> Iterator[Breach]:
    """INV-5. `row` is as the disk has it once the receipt has been sent."""
    if not (row and row.status in _AGREEING[receipt.word]):
        found = f"its row is {row.status}" if row else "it has no row"
        yield Breach(
            "INV-5", receipt.wid, f"a receipt says that {receipt.wid} is {receipt.word}, and {found}", row, row
        )


def repeated_receipt(wid: str, copies: int, crashes: int, row: Row | None) -> Iterator[Breach]:
    """INV-5. `crashes` counts those that came between sending the receipt and noting that it was sent."""
    if copies > 1 + crashes:
        yield Breach("INV-5", wid, f"the receipt of {wid} was sent again, though it had been accepted", row, row)


def missing_receipt(verdict: Row, row: Row | None) -> Iterator[Breach]:
    """INV-6. `verdict` is the row as it was when a receipt fell due that has not come."""
    message = f"{verdict.wid} is {verdict.status}, and its receipt has not been sent to {verdict.get('report_to')}"
    yield Breach("INV-6", verdict.wid, message, verdict, row)


def unsaved(acknowledged: Acknowledgement, before: Row | None, after: Row | None) -> Iterator[Breach]:
    """INV-7. `before` is the row as it was at the request, and `after` as the disk has it at the reply."""
    request, wid, statuses, keys = acknowledged
    if after is None:
        found = f"the table has no row for {wid}"
    elif after.status not in statuses:
        found = f"the row of {wid} is {after.status}"
    elif missing := [key for key in keys if not after.get(key)]:
        found = f"the row of {wid} has no {missing[0]}"
    else:
        return
    yield Breach("INV-7", wid, f"{request} has been answered, and on the disk {found}", before, after)


def unfinished(request: str, wid: str, what: str) -> Breach:
    """INV-7, for a reply that acknowledges something other than a row. `what` says what was found instead."""
    return Breach("INV-7", wid, f"{request} has been answered, and {what}")


def death(how: str) -> Breach:
    """INV-8. `how` says how a process ended that nobody had killed."""
    return Breach("INV-8", "", f"the port did not stay alive: {how}")


def missing_verdict(before: Row | None, row: Row) -> Iterator[Breach]:
    """INV-9. `row` is one whose worker has ended, once all trouble is over and the port has had its rounds."""
    if not is_terminal(row.status):
        message = f"{row.wid} is still {row.status}, though its worker has ended and nothing is in the way"
        yield Breach("INV-9", row.wid, message, before, row)
