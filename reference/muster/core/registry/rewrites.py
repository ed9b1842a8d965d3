"""Judges a table that a script's filter has rewritten as text, such as by `awk`, before it is saved.

The filter is given plain lines, so that a byte order mark or a CR cannot end up inside a column. Each line that it
leaves as it was gets its stored bytes back (REG-44). Only the lines that differ are judged: no row or unreadable line
may vanish, no verdict may change, no wid may be used twice, and a live process keeps its rows.
"""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable

from muster.core.edits import is_terminal
from muster.core.invariants.rows import changed_verdict
from muster.core.machines import machine
from muster.core.refusal import Code, Refusal
from muster.core.registry.diagnosis import is_blank_line, why_unreadable
from muster.core.registry.lines import is_row
from muster.core.registry.ownership import Process, describe_owner, owner_of
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster.core.registry.wids import TakenWids

_OWNER_KEYS = "proc", "inst"
_FIRST_WORD = re.compile(rb"[\w-]+")


def plain_text(table: Table) -> bytes:
    """Gives the table as a filter reads it: with no byte order mark, and with an LF alone after each line."""
    return b"".join([line + b"\n" for line in table.lines()])


def rewritten(table: Table, text: bytes, may_take: Callable[[Process], bool]) -> Table:
    """Gives the table that the filter's output stands for. `may_take` tells whether an owner is the writer, or dead."""
    if text and not text.endswith(b"\n"):
        raise Refusal(Code.BAD_VALUE, "the filter's last line does not end in LF, so it may be cut short")
    old_lines, new_lines = list(table.lines()), text.split(b"\n")[:-1]
    if new_lines == old_lines:
        return table
    old, new = Counter(old_lines), Counter(new_lines)
    _check(table, list((old - new).elements()), list((new - old).elements()), may_take)

    data = table.to_bytes()
    stored = dict(zip(old_lines, data.removeprefix(BOM_UTF8).split(b"\n"), strict=False))
    mark = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
    return Table(mark + b"".join([stored.get(line, line) + b"\n" for line in new_lines]))


def _check(table: Table, removed: list[bytes], added: list[bytes], may_take: Callable[[Process], bool]) -> None:
    for line in added:
        if not (is_row(line) or is_blank_line(line)):
            hint = "; awk needs -F'\\t' -v OFS='\\t'" if b"\t" not in line and b" " in line else ""
            raise Refusal(Code.BAD_VALUE, f"the filter wrote {_shown(line)}, and {why_unreadable(line)}{hint}")
    before = Table(b"\n".join(removed)).rows
    after: dict[str, Row] = {}
    for row in Table(b"\n".join(added)).rows:
        if after.setdefault(row.wid, row) is not row:
            raise Refusal(Code.WID_TAKEN, f"the filter wrote two rows for {row.wid!r}, and a wid is never used twice")

    for row in before:
        if row.wid not in after:  # REG-43
            raise Refusal(Code.DROPPED, f"the filter dropped the row {row.wid!r}; it has to print every line")
        if row.wid in table.repeated_wids:  # REG-37
            raise Refusal(Code.DUPLICATE, f"{row.wid!r} has several rows, and nobody can tell which is current")
        _check_change(row, after.pop(row.wid), may_take)
    _check_new_rows(table, [line for line in removed if not (is_row(line) or is_blank_line(line))], list(after))


def _check_change(old: Row, new: Row, may_take: Callable[[Process], bool]) -> None:
    moves = new.status != old.status
    if is_terminal(old.status):  # REG-41
        if changed_verdict(old, new) or new.get("stop") != old.get("stop"):
            raise Refusal(Code.FROZEN, f"the filter changed the verdict of {old.wid!r}, which is {old.status}")
    elif moves and not _is_a_move(old.status, new.status):  # REG-38
        raise Refusal(Code.ILLEGAL_MOVE, f"{old.wid!r} is {old.status}, so it cannot become {new.status}")
    # A row that has only `pid` is a script's (REG-27), and so the filter's to change.
    owner = owner_of(old) if old.get("proc") else None
    changes_hands = any(new.values(key) != old.values(key) for key in _OWNER_KEYS)
    if owner and (moves or changes_hands) and not may_take(owner):  # REG-33
        what = "status" if moves else "owner"
        raise Refusal(Code.NOT_OWNER, f"{old.wid!r} {describe_owner(old)}, which may be alive, so its {what} stays")


def _is_a_move(old: str, new: str) -> bool:
    return any(old in move.sources and move.to == new for move in machine("status").transitions)


def _check_new_rows(table: Table, gone: list[bytes], wids: list[str]) -> None:
    """An unreadable line is kept (REG-43), unless the filter has mended it: made a row of its first word."""
    unclaimed = dict.fromkeys(wids)
    for line in gone:
        word = _FIRST_WORD.search(line)
        wid = word[0].decode() if word else ""
        if wid not in unclaimed or table.rows_of(wid):
            raise Refusal(Code.DROPPED, f"the filter dropped or changed {_shown(line)}, which is no row but is kept")
        del unclaimed[wid]
    taken = TakenWids(table, unclaimed)
    for wid in unclaimed:
        taken.take(wid)


def _shown(line: bytes) -> str:
    return f"the line {line[:60].decode(errors='replace')!r}"
