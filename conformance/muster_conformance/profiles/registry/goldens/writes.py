"""The golden cases that write to the user's table, and see that all else in it survives.

A port changes only its own rows, and most of a saved table's have ended. So a new row is added to the whole table and
changed there, and the user's rows are changed in a copy in which they are the port's own.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, Literal

from muster.core.registry.numbers import parse_count
from muster.core.registry.row import Row, Status
from muster.core.registry.table import Table
from muster.core.registry.text import fold
from muster.core.registry.wids import clash
from muster_conformance.fuzz.model import NOW, PATH, Check, request, variable
from muster_conformance.profiles.registry.fuzz.reading import Reading
from muster_conformance.profiles.registry.keeping import CHANGED_BY, settable_tokens, words_of
from muster_conformance.profiles.registry.messages import Add, Move, Set
from muster_conformance.profiles.registry.steps import CheckKept, CheckTable
from muster_conformance.scenes.templates import literal, literals
from muster_conformance.scenes.variables import CONSTANTS, TABLE
from muster_conformance.steps.files import Write

_Event = Literal["finish", "fail", "stop", "retry", "start"]
# The status before and after each event, and what a port needs for it.
_MOVES: dict[_Event, tuple[Status, Status, list[str]]] = {
    "finish": (Status.RUNNING, Status.DONE, []),
    "fail": (Status.RUNNING, Status.FAILED, []),
    "stop": (Status.RUNNING, Status.STOPPED, ["stop"]),
    "retry": (Status.RUNNING, Status.PROVISIONING, ["provisioning"]),
    "start": (Status.PROVISIONING, Status.RUNNING, ["provisioning"]),
}
# A port need not know these two (REG-12).
_NEAREST_STATUS = {Status.PROVISIONING: Status.RUNNING, Status.STOPPED: Status.DONE}
# Between them, these add a token, replace one and remove one.
_SETTINGS = {"golden_a": "1", "golden_b": "1"}, {"golden_a": "2", "golden_b": ""}
_OWNER = re.compile(r"(?<![^ \t])(?:proc|inst)=[^ \t]*")
_VERDICT = re.compile(r"(?<![^ \t])(?:ended_at|fail)=[^ \t]*")
_PID = variable("pid")
_OWN = f"proc={CONSTANTS['pid']}"


def checks_by_case(reading: Reading, chosen: Sequence[int]) -> dict[str, list[Check]]:
    """`chosen` are the indexes of the rows to change.

    A case that leans on a SHOULD only warns. So each row is tried in a plain form, in which a loss breaks a MUST, and
    again as it is saved if that differs.
    """
    stored = reading.table.to_bytes().removeprefix(BOM_UTF8).split(b"\n")
    lines = [line for line, (_, row) in zip(stored, reading.lines, strict=False) if row]
    rows = [(reading.table.rows[index], lines[index].decode()) for index in chosen]
    plain = [_plain(row) for row, _ in rows]
    unusual = [line for (_, line), plain_line in zip(rows, plain, strict=True) if line != plain_line]

    wid = _free_wid(reading.table)
    cases = {"add": list(_additions([row for row, _ in rows]))}
    for suffix, exact in ("", False), ("-in-place", True):
        cases |= {f"beside/{name}{suffix}": checks for name, checks in _beside(wid, exact).items()}
    for suffix, own_lines in ("", plain), ("-as-saved", unusual):
        cases[f"set{suffix}"] = list(_changes(own_lines, None, exact=bool(suffix)))
        cases |= {f"{event}{suffix}": list(_changes(own_lines, event, exact=bool(suffix))) for event in _MOVES}
    return {name: checks for name, checks in cases.items() if checks}


def _free_wid(table: Table) -> str:
    candidates = (f"golden{number}" for number in count(1))
    return next(wid for wid in candidates if not any(clash(wid, other) for other in table.occupied_near([wid])))


def _beside(wid: str, exact: bool) -> dict[str, list[Check]]:
    """Adds, sets and finishes a new row in the whole table. A port that cannot set is still judged on the rest."""
    kept = Check(CheckKept(do="registry.kept", wids=[wid], changed=CHANGED_BY["finish"], exact=exact), _rule(exact))
    add = Check(request(Add(path=PATH, pid=_PID, now=NOW, wid=wid)))
    setting = Check(request(Set(path=PATH, pid=_PID, wid=wid, tokens=_SETTINGS[0])))
    finish = Check(request(Move(path=PATH, pid=_PID, now=NOW, wid=wid, event="finish")))
    return {
        "add": [add, kept, _saved({wid: {"status": "RUNNING"}})],
        "set": [add, setting, kept, _saved({wid: {"tokens": _SETTINGS[0]}})],
        "finish": [add, finish, kept, _saved({wid: {"status": "DONE"}})],
    }


def _additions(rows: Sequence[Row]) -> Iterator[Check]:
    """Adds a new row with the tokens of each of the user's."""
    yield _table([])
    wanted = {}
    for number, row in enumerate(rows, 1):
        values = literals(settable_tokens(row))
        yield Check(request(Add(path=PATH, pid=_PID, now=NOW, wid=f"W{number}", tokens=values)), "REG-31")
        wanted[f"W{number}"] = {"tokens": values}
    yield _saved(wanted)


def _changes(lines: Sequence[str], event: _Event | None, exact: bool) -> Iterator[Check]:
    """Moves each of these rows by the event or, with none, sets tokens in it."""
    before, after, needs = _MOVES[event] if event else (None, None, [])
    own = _with_distinct_wids([_owned(line, before) for line in lines])
    reading = Reading("".join(line + "\n" for line in own).encode())
    rows = [row for row in reading.table.rows if event != "retry" or parse_count(row.get("retries")) is not None]
    if not (wids := [literal(row.wid) for row in rows]):
        return
    yield _table(own)
    for wid in wids:
        if event:
            yield Check(request(Move(path=PATH, pid=_PID, now=NOW, wid=wid, event=event, reason="why")), needs=needs)
        else:
            yield from (Check(request(Set(path=PATH, pid=_PID, wid=wid, tokens=values))) for values in _SETTINGS)
    kept = CheckKept(do="registry.kept", wids=wids, changed=CHANGED_BY[event] if event else [], exact=exact)
    yield Check(kept, "REG-38" if event else "REG-32", {"REG-44", *reading.features} if exact else ())
    yield _saved(dict.fromkeys(wids, {"status": str(after)} if event else {"tokens": {"golden_a": "2"}}))


def _plain(row: Row) -> str:
    """Writes the row in a form that no SHOULD is needed to read, with all of its words."""
    words = filter(None, map(fold, words_of(row)))
    status = _NEAREST_STATUS.get(row.status, row.status)
    return "\t".join([fold(row.wid) or "W1", fold(row.started_at) or "unknown", status, " ".join(words)])


def _owned(line: str, status: Status | None) -> str:
    """Makes the row the port's own. With a `status`, it is also put back to before its verdict."""
    text = line.removesuffix("\r")
    wid, started_at, old_status, extra, *_ = *text.split("\t", 3), ""
    extra = _OWNER.sub("", _VERDICT.sub("", extra) if status else extra)
    # The owner comes first, so that the user's last word stays last.
    return "\t".join([wid, started_at, status or old_status, f"{_OWN} {extra}".rstrip(" ")]) + line[len(text) :]


def _with_distinct_wids(lines: Sequence[str]) -> list[str]:
    """Renames each row whose wid has come before, since a wid with several rows does not change (REG-37)."""
    by_wid: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        wid, tab, rest = line.partition("\t")
        name = f"again{number}" if wid.strip(" ") in by_wid else wid
        by_wid[name.strip(" ")] = name + tab + rest
    return list(by_wid.values())


def _table(lines: Sequence[str]) -> Check:
    text = "".join(literal(line).replace(f"\t{_OWN}", f"\tproc={_PID}", 1) + "\n" for line in lines)
    return Check(Write(do="write", files={TABLE: text}))


def _saved(rows: dict[str, Any]) -> Check:
    """Sees that the writes took place, since a port that wrote nothing would lose nothing."""
    return Check(CheckTable(do="registry.table", rows=rows))


def _rule(exact: bool) -> str:
    return "REG-44" if exact else "REG-43"
