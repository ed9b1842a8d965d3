"""What the spec fixes about a series of changes to one table, with the pure core as the oracle.

A port's bytes may differ from the core's from the first change on. So the model tracks a pattern for each changed
row, and the exact bytes of every line that no change has touched.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from muster.core import edits
from muster.core.refusal import Refusal
from muster.core.registry import diagnosis, tokens
from muster.core.registry.ownership import Process
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster.core.registry.text import fold
from muster_conformance.fuzz.drafts import NOW, Draft
from muster_conformance.fuzz.targets import Check
from muster_conformance.profiles.registry.fuzz.reading import Reading
from muster_conformance.scenes.scene import CONSTANTS
from muster_conformance.scenes.templates import literal, literals

_WRITTEN_NOW = {"$any": ["${stamp}", {"$regex": "[0-9-]{10}_[0-9:]{8}"}]}
# In the order in which the core looks. Whatever it would have found later may apply as well.
_REFUSALS = {
    "not-found": "REG-33",
    "duplicate": "REG-37",
    "not-owner": "REG-33",
    "frozen": "REG-41",
    "illegal-move": "REG-38",
    "bad-wid": "REG-30",
    "wid-taken": "REG-29",
    "bad-value": "REG-36",
}
_PORTS_OWN_KEYS = {"lease", "claimed", "stop"}
_NOT_WHITESPACE_CONTROLS = re.compile("[\0-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]")
_NEEDS = {"start": "provisioning", "retry": "provisioning", "stop": "stop"}


class Model(Draft):
    def __init__(self, data: bytes) -> None:
        super().__init__()
        self._reading = Reading(data)
        self._table = self._reading.table
        self._features = self._reading.features - {"REG-13"}  # for a change, repeated wids are REG-37's
        self._rows: dict[str, dict[str, Any]] = {}
        self._touched: set[str] = set()

    def add(self, pid: int, wid: str, values: dict[str, str]) -> None:
        is_plain = re.fullmatch(r"\w+", wid, re.ASCII) and not any(
            taken != wid and taken.lower().partition("-")[0] == wid.lower() for taken in self._table.occupied_wids()
        )
        if is_plain or not wid or re.search("[\t\n]", wid):
            args = {"wid": wid, "pid": pid, "tokens": values}
            change = lambda table: edits.add_row(table, wid, values, Process(pid), NOW)  # noqa: E731
            if self._request("add", args, "REG-31", change, values):
                self._observe(wid, "REG-31", values, {})

    def set_tokens(self, pid: int, wid: str, values: dict[str, str]) -> None:
        row = self._table.find(wid)
        if self._is_certain(wid) and not (row and edits.is_terminal(row.status) and "state" in values):
            args = {"wid": wid, "pid": pid, "tokens": values}
            if self._request(
                "set", args, "REG-32", lambda table: edits.set_tokens(table, wid, values, Process(pid)), values
            ):
                self._observe(wid, "REG-32", values, {})

    def move(self, pid: int, wid: str, event: str, reason: str) -> None:
        args = {"wid": wid, "pid": pid, "event": event, "reason": reason}
        change = lambda table: edits.move_row(table, wid, event, Process(pid), NOW, reason)  # noqa: E731
        if not self._is_certain(wid) or not self._request("move", args, "REG-38", change, {}):
            return
        rule, fixed = "REG-38", dict[str, Any]()
        if event == "retry":
            rule, fixed = "REG-42", {"sess": None}
        elif event != "start":
            rule, fixed = "REG-39", {"ended_at": _WRITTEN_NOW}
        if event == "fail" and len(reason) > edits.REASON_LIMIT:
            cut = literal(reason[: edits.REASON_LIMIT])
            rule, fixed["fail"] = "REG-40", {"$any": [cut, cut + "…"]}
        elif event == "fail" and not fold(reason):
            fixed["fail"] = {"$not": None}
        self._observe(wid, rule, {"fail": reason} if event == "fail" else {}, fixed)

    def restart(self, zone: str) -> None:
        self.checks.append(Check({"do": "start", "env": {"TZ": zone}}))

    def _is_certain(self, wid: str) -> bool:
        return self._reading.owners_are_certain and wid not in self._reading.doubtful_wids

    def _request(
        self, op: str, args: dict[str, Any], rule: str, change: Callable[[Table], Table], values: dict[str, str]
    ) -> bool:
        """Adds the request, and says whether the port has to carry it out."""
        step = {"do": f"registry.{op}", "args": literals(args)}
        needs = ["pid", "clock", *filter(None, [_NEEDS.get(args.get("event", ""))])]
        try:
            self._table = change(self._table)
        except Refusal as refusal:
            codes = [*list(_REFUSALS)[list(_REFUSALS).index(refusal.code) :], "ignored"]
            rule = "REG-20" if "retry count" in str(refusal) else _REFUSALS[refusal.code]
            self.checks += [
                Check({"do": "remember"}),
                Check(step | {"refused": codes}, rule, self._features, needs),
                Check({"do": "unchanged"}, "REG-43", self._features),
            ]
            return False
        self.checks.append(Check(step, "REG-30" if op == "add" else rule, self._features, needs))
        return True

    def _observe(self, wid: str, rule: str, values: dict[str, str], fixed: dict[str, Any]) -> None:
        """Checks the invariants after a change: the row, the rows changed before, and all the other lines."""
        row = self._table.find(wid)
        assert row
        earlier = self._rows.get(wid, {}).get("tokens", {})
        free = {key: pattern for key, pattern in earlier.items() if isinstance(pattern, dict) and key not in values}
        exact = {key: literal(value) for key, value in row.tokens.items() if re.fullmatch(r"[\w.]+", key, re.ASCII)}
        exact = {key: value for key, value in exact.items() if key not in _PORTS_OWN_KEYS}
        self._rows[wid] = {
            "status": str(row.status),
            "started_at": _WRITTEN_NOW if row.started_at == CONSTANTS["stamp"] else literal(row.started_at),
            "tokens": exact | free | {key: _foldings(value) for key, value in values.items()} | fixed,
        }
        if any(value != fold(value) for value in values.values()) and rule != "REG-40":
            rule = "REG-35" if _NOT_WHITESPACE_CONTROLS.search("".join(values.values())) else "REG-34"
        once = {key: 1 for key, value in values.items() if fold(value)}
        self._check({"rows": {wid: self._rows[wid] | {"occurrences": once}}}, rule)

        if "sess" in values and values.keys() & tokens.FREE_TEXT_KEYS and self._is_new(wid):
            self._check(
                {"rows": {wid: {"extra": {"$not": {"$regex": "(.* )?(title|brief|ws)=.* sess=.*"}}}}},
                "REG-35",
            )
        self._touched.add(wid)

        lines = sum(not diagnosis.is_blank(line) for line in self._table.lines())
        self._check({"rows": dict(self._rows), "keeps": list(self._untouched_rows()), "lines": lines}, "REG-43")
        self.checks.append(Check({"do": "file", "expect": {"$regex": self._layout()}}, "REG-44", self._features))

    def _is_new(self, wid: str) -> bool:
        return wid not in self._touched and self._reading.table.find(wid) is None

    def _check(self, fields: dict[str, Any], rule: str) -> None:
        self.checks.append(Check({"do": "registry.table", **fields}, rule, self._features))

    def _raw_lines(self, table: Table) -> Iterator[tuple[bytes, Row | None]]:
        """Each line as it is stored, with its CR or byte order mark, and its row if that has been changed."""
        for raw, (_, _, row) in zip(table.to_bytes().split(b"\n"), table.numbered(), strict=False):
            yield raw, row if row and row.wid in self._rows else None

    def _untouched_rows(self) -> Iterator[str]:
        for raw, changed in self._raw_lines(self._reading.table):
            if not changed and not diagnosis.is_blank(raw.removesuffix(b"\r").removeprefix(b"\xef\xbb\xbf")):
                yield literal(raw)

    def _layout(self) -> str:
        """An expression for the whole file, which fixes everything but the inside of the changed rows."""

        def line(raw: bytes, changed: Row | None) -> str:
            if changed is None:
                return literal(re.escape(raw.decode(errors="surrogateescape")))
            bom = "\ufeff" * raw.startswith(b"\xef\xbb\xbf")
            return f"{bom} *{literal(re.escape(changed.wid))} *\t[^\n]*" + "\r" * raw.endswith(b"\r")

        return "\n".join(line(*each) for each in self._raw_lines(self._table)) + "\n?"


def _foldings(value: str) -> Any:
    """Each end of a value may be trimmed or folded (REG-34)."""
    inner, padded = fold(value), fold(f"x{value}x")[1:-1]
    if not inner:
        return {"$any": [None, "-"]} if value else None
    options = {inner, padded, fold(f"x{value}")[1:], fold(f"{value}x")[:-1]}
    return {"$any": sorted(map(literal, options))} if len(options) > 1 else literal(inner)
