"""What the spec fixes about a series of changes to one table, with the pure core as the oracle.

A port's bytes may differ from the core's from the first change on. So the model tracks a pattern for each changed
row, and the exact bytes of every line that no change has touched.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import Any, Literal

from muster.core import edits
from muster.core.refusal import Code, Refusal
from muster.core.registry import diagnosis, tokens
from muster.core.registry.ownership import Process
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster.core.registry.text import fold
from muster.core.registry.wids import clash
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import NOW, PATH, Action, Model
from muster_conformance.profiles.registry.fuzz import inputs
from muster_conformance.profiles.registry.fuzz.reading import Reading
from muster_conformance.profiles.registry.keeping import CHANGED_BY, PORTS_OWN_KEYS
from muster_conformance.profiles.registry.messages import Add, Move, Set
from muster_conformance.profiles.registry.steps import CheckKept, CheckTable
from muster_conformance.scenes.templates import literal, literals
from muster_conformance.scenes.variables import CONSTANTS
from muster_conformance.steps.files import CheckFile, Remember, Unchanged

_WRITTEN_NOW = {"$any": ["${stamp}", {"$regex": "[0-9-]{10}_[0-9:]{8}"}]}
# In the order in which the core looks. Whatever it would have found later may apply as well.
_REFUSALS = {
    Code.NOT_FOUND: "REG-33",
    Code.DUPLICATE: "REG-37",
    Code.NOT_OWNER: "REG-33",
    Code.FROZEN: "REG-41",
    Code.ILLEGAL_MOVE: "REG-38",
    Code.BAD_WID: "REG-30",
    Code.WID_TAKEN: "REG-29",
    Code.BAD_VALUE: "REG-36",
}
_NOT_WHITESPACE_CONTROLS = re.compile("[\0-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]")
_WIDS = ["W1", "W1", "W2", "W10", "W3", "W4"]

_Event = Literal["finish", "fail", "retry", "start", "stop"]
_NEEDS: dict[_Event, list[str]] = {
    "finish": [],
    "fail": [],
    "retry": ["provisioning"],
    "start": ["provisioning"],
    "stop": ["stop"],
}


class Changes(Model):
    """Adds, edits and verdicts, by the port and by another owner, on a table that may have any damage."""

    rule = "REG-43"
    needs = ("pid", "clock")
    share = 2.0

    def run(self, draw: Draw) -> None:
        last_line = inputs.own_row(draw.part(), self.setting.corpus) if draw.chance(0.66) else b""
        data = inputs.table(draw.part(), self.setting.corpus, last_line)
        self.table = literal(data) or None
        self._reading = Reading(data)
        self._table = self._reading.table
        self._features = self._reading.features - {"REG-13"}  # for a change, repeated wids are REG-37's
        self._rows: dict[str, dict[str, Any]] = {}
        if not diagnosis.foreign_format(self._table):
            self.act(draw, 4, 10)

    def actions(self) -> dict[Action, float]:
        return {self.add: 2, self.set_tokens: 3, self.move: 4}

    def add(self, draw: Draw) -> None:
        wid = draw.pick(["", "W\t1", "W1\n"]) if draw.chance(0.2) else draw.pick(_WIDS)
        pid, values = _writer(draw), inputs.values(draw)
        if self.setting.corpus and draw.chance():
            values = inputs.users_values(draw.part(), self.setting.corpus)
        others = set(self._table.occupied_wids()) - {wid}
        if wid in _WIDS and any(clash(wid, other) for other in others):
            return  # a port may refuse a wid that clashes, or accept it (REG-30)
        add = Add(path=PATH, pid=pid, now=NOW, wid=wid, tokens=literals(values))
        if self._change(add, "REG-30", lambda table: edits.add_row(table, wid, values, Process(pid), NOW)):
            self._observe(wid, "REG-31", values, {})

    def set_tokens(self, draw: Draw) -> None:
        wid, pid, values = self._wid(draw), _writer(draw), inputs.values(draw)
        row = self._table.find(wid)
        if not self._is_certain(wid) or (row and edits.is_terminal(row.status) and "state" in values):
            return
        change = Set(path=PATH, pid=pid, wid=wid, tokens=literals(values))
        if self._change(change, "REG-32", lambda table: edits.set_tokens(table, wid, values, Process(pid))):
            self._observe(wid, "REG-32", values, {})
            self.do(CheckKept(wids=[wid], changed=list(values)), "REG-32", self._features)

    def move(self, draw: Draw) -> None:
        wid, pid, reason = self._wid(draw), _writer(draw), inputs.reason(draw.part())
        possible = [event for event, needs in _NEEDS.items() if all(map(self.has, needs))]
        event = draw.pick(possible[:2] + possible)
        move = Move(path=PATH, pid=pid, now=NOW, wid=wid, event=event, reason=literal(reason))
        if not self._is_certain(wid):
            return
        if not self._change(move, "REG-38", lambda table: edits.move_row(table, wid, event, Process(pid), NOW, reason)):
            return
        rule, fixed = "REG-38", dict[str, Any]()
        if event == "retry":
            rule, fixed = "REG-42", {"sess": None}
        elif event != "start":
            rule, fixed = "REG-39", {"ended_at": _WRITTEN_NOW}
        if event == "fail" and len(reason) > edits.REASON_LIMIT:
            cut = literal(reason[: edits.REASON_LIMIT])
            rule, fixed["fail"] = "REG-47", {"$any": [cut, cut + "…"]}
        elif event == "fail" and not fold(reason):
            rule, fixed["fail"] = "REG-49", {"$not": None}
        self._observe(wid, rule, {"fail": reason} if event == "fail" else {}, fixed)
        self.do(CheckKept(wids=[wid], changed=CHANGED_BY[event]), "REG-38", self._features)

    def _wid(self, draw: Draw) -> str:
        """Mostly draws a wid that has a row, since a change to any other is only refused."""
        present = [wid for wid in _WIDS if self._table.find(wid)]
        return draw.pick(present if not draw.chance(0.1) and present else _WIDS)

    def _is_certain(self, wid: str) -> bool:
        return self._reading.owners_are_certain and wid not in self._reading.doubtful_wids

    def _change(self, message: Add | Set | Move, rule: str, change: Callable[[Table], Table]) -> bool:
        """Asks the core for the change, and then the port. Returns whether the port has to carry it out."""
        needs = _NEEDS[message.event] if isinstance(message, Move) else []
        self.do(Remember())
        try:
            self._table = change(self._table)
        except Refusal as refusal:
            codes = [*list(_REFUSALS)[list(_REFUSALS).index(refusal.code) :], "ignored"]
            rule = "REG-20" if "retry count" in str(refusal) else _REFUSALS[refusal.code]
            self.ask(message, rule, self._features, needs, refused=codes)
            self.do(Unchanged(), "REG-43", self._features)
            return False
        self.ask(message, rule, self._features, needs)
        return True

    def _observe(self, wid: str, rule: str, values: dict[str, str], fixed: dict[str, Any]) -> None:
        """Checks the invariants after a change: the row, the rows changed before, and all the other lines."""
        row = self._table.find(wid)
        assert row
        is_new = wid not in self._rows and self._reading.table.find(wid) is None
        earlier = self._rows.get(wid, {}).get("tokens", {})
        free = {key: pattern for key, pattern in earlier.items() if isinstance(pattern, dict) and key not in values}
        exact = {key: literal(value) for key, value in row.tokens.items() if re.fullmatch(r"[\w.]+", key, re.ASCII)}
        exact = {key: value for key, value in exact.items() if key not in PORTS_OWN_KEYS}
        self._rows[wid] = {
            "status": str(row.status),
            "started_at": _WRITTEN_NOW if row.started_at == CONSTANTS["stamp"] else literal(row.started_at),
            "tokens": exact | free | {key: _foldings(value) for key, value in values.items()} | fixed,
        }
        if any(value != fold(value) for value in values.values()) and rule not in ("REG-49", "REG-47"):
            rule = "REG-35" if _NOT_WHITESPACE_CONTROLS.search("".join(values.values())) else "REG-34"
        once = {key: 1 for key, value in values.items() if fold(value)}
        self.do(CheckTable(rows={wid: self._rows[wid] | {"occurrences": once}}), rule, self._features)

        if "sess" in values and values.keys() & tokens.FREE_TEXT_KEYS and is_new:
            text_first = {"$regex": "(.* )?(title|brief|ws)=.* sess=.*"}
            self.do(CheckTable(rows={wid: {"extra": {"$not": text_first}}}), "REG-48", self._features)

        lines = sum(not diagnosis.is_blank_line(line) for line in self._table.lines())
        kept = CheckTable(rows=dict(self._rows), keeps=list(self._untouched_rows()), lines=lines)
        self.do(kept, "REG-43", self._features)
        self.do(CheckFile(expect={"$regex": self._layout()}), "REG-44", self._features)

    def _raw_lines(self, table: Table) -> Iterator[tuple[bytes, Row | None]]:
        """Yields each line as it is stored, with its CR or byte order mark, and its row if that has been changed."""
        for raw, (_, _, row) in zip(table.to_bytes().split(b"\n"), table.numbered(), strict=False):
            yield raw, row if row and row.wid in self._rows else None

    def _untouched_rows(self) -> Iterator[str]:
        for raw, changed in self._raw_lines(self._reading.table):
            if not changed and not diagnosis.is_blank_line(raw.removesuffix(b"\r").removeprefix(BOM_UTF8)):
                yield literal(raw)

    def _layout(self) -> str:
        """Gives an expression for the whole file, which fixes everything but the inside of the changed rows."""

        def line(raw: bytes, changed: Row | None) -> str:
            if changed is None:
                return literal(re.escape(raw.decode(errors="surrogateescape")))
            bom = "\ufeff" if raw.startswith(BOM_UTF8) else ""
            cr = "\r" if raw.endswith(b"\r") else ""
            return f"{bom} *{literal(re.escape(changed.wid))} *\t[^\n]*{cr}"

        return "\n".join(line(*each) for each in self._raw_lines(self._table)) + "\n?"


def _writer(draw: Draw) -> int:
    return draw.weighted({inputs.ME: 7, inputs.OTHER: 1})


def _foldings(value: str) -> Any:
    """Gives the pattern for a stored value, each end of which may be trimmed or folded (REG-34)."""
    inner, padded = fold(value), fold(f"x{value}x")[1:-1]
    if not inner:
        return {"$any": [None, "-"]} if value else None
    options = {inner, padded, fold(f"x{value}")[1:], fold(f"{value}x")[:-1]}
    return {"$any": sorted(map(literal, options))} if len(options) > 1 else literal(inner)
