"""What the spec fixes about reading one table, with the pure core as the oracle.

Where the chapter grants a freedom, either the expectation allows it or nothing is asked.
"""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from muster.core import grammar
from muster.core.registry import diagnosis, tokens
from muster.core.registry.lines import is_utf8
from muster.core.registry.numbers import parse_count, parse_pid
from muster.core.registry.ownership import Process, own_rows, owner_of
from muster.core.registry.row import Row
from muster.core.registry.summary import summarise
from muster.core.registry.table import Table
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import PATH, Check, Model, request
from muster_conformance.profiles.registry.fuzz import inputs
from muster_conformance.profiles.registry.messages import Find, Read, ReadNumbers, Summarise
from muster_conformance.scenes.templates import literal

_PLAIN_STATUSES = ("RUNNING", "DONE", "FAILED")
_KEY = grammar.pattern("safe_key")
_ODD_SPACE = re.compile(f"(?![ \t]){grammar.expression('FOLDED')}")
_ODD_LINE_END = re.compile("[\v\f\r\x1c-\x1e\x85\u2028\u2029]")
# A pid that a port may or may not read (REG-18), and a token that an extension gives a say in ownership.
_DOUBTFUL_OWNER = re.compile(rb"(?:proc|pid)=[+0][0-9]|inst=")
_MOST_OPTIONAL_LINES = 3


class Tables(Model):
    """Every question that the chapter answers about one table."""

    rule = "REG-6"
    share = 2
    independent = True

    def run(self, draw: Draw) -> None:
        data = inputs.table(draw, self.setting.corpus)
        self.table = literal(data)
        self.checks += Reading(data).checks()


class Reading:
    def __init__(self, data: bytes) -> None:
        self.table = table = Table(data)
        self.lines = [(line, row) for _, line, row in table.numbered()]
        self.owners_are_certain = not _DOUBTFUL_OWNER.search(data)
        self.line_features = set(self._line_features(data))
        self.features = self.line_features | {name for row in table.rows for name in _token_features(row)}
        optional = {
            n: line for n, (line, row) in enumerate(self.lines, 1) if not row and _optional_view(line) is not None
        }
        self.optional_lines = list(optional)
        self.doubtful_wids = set(Table(b"\n".join([b"", *optional.values()])).occupied_wids())
        self.can_be_summarised = (
            self.owners_are_certain and "REG-13" not in self.features and all(is_utf8(line) for line, _ in self.lines)
        )

    def checks(self) -> Iterator[Check]:
        keys = sorted(self.keys())
        yield from self.listings(keys)
        yield from self.look_ups(self.table.rows, keys)
        yield from self.summaries(self.table.rows)

    def keys(self) -> list[str]:
        """Lists `pid` and each key of the table that may be asked for, the commonest first."""
        uses = Counter(key for row in self.table.rows for key, _ in tokens.pairs(row.extra))
        return list(dict.fromkeys(["pid", *(key for key, _ in uses.most_common() if _KEY.fullmatch(key))]))

    def is_owner_certain(self, row: Row) -> bool:
        return not _DOUBTFUL_OWNER.search(row.extra.encode())

    def listings(self, keys: list[str]) -> Iterator[Check]:
        yield Check(request(Read(path=PATH), expect={"rows": self._listing([])}), "REG-7", self.line_features)
        yield Check(request(Read(path=PATH, keys=keys), expect={"rows": self._listing(keys)}), "REG-14", self.features)

    def look_ups(self, rows: Sequence[Row], keys: list[str]) -> Iterator[Check]:
        last_rows = {row.wid: row for row in self.table.rows}
        for wid in dict.fromkeys(row.wid for row in rows if row.wid not in self.doubtful_wids):
            row = last_rows[wid]
            find, numbers = Find(path=PATH, wid=literal(wid), keys=keys), ReadNumbers(path=PATH, wid=literal(wid))
            yield Check(request(find, expect={"row": view(row, keys)}), "REG-7", self.features)
            retries = parse_count(row.get("retries"))
            rule = "REG-20" if retries is None else "REG-19"
            yield Check(request(numbers, expect={"retries": retries}), rule, self.features)
            if self.is_owner_certain(row):
                owner = owner_of(row)
                yield Check(request(numbers, expect={"owner": owner and owner.pid}), _owner_rule(row), self.features)

    def summaries(self, rows: Sequence[Row]) -> Iterator[Check]:
        """Asks for the summary of each process that one of these rows names."""
        if self.can_be_summarised:
            claims = [value for row in rows for key, value in tokens.pairs(row.extra) if key in ("proc", "pid")]
            for pid in dict.fromkeys(filter(None, map(parse_pid, claims))):
                yield from self._summary(pid)

    def _summary(self, pid: int) -> Iterator[Check]:
        summary = summarise(own_rows(self.table, Process(pid)))
        asking = Summarise(path=PATH, pid=pid)
        by_status = {name: summary.by_status[name] for name in _PLAIN_STATUSES}
        counts = {"by_status": by_status, "by_state": summary.by_state}
        yield Check(request(asking, expect={"total": summary.total}), "REG-27", self.features, ["pid"])
        yield Check(request(asking, expect=counts), "REG-28", self.features, ["pid"])

    def _listing(self, keys: list[str]) -> Any:
        """Gives the pattern for the rows, with or without each line that a port may show."""
        choices: list[list[Any]] = []
        for line, row in self.lines:
            if row:
                choices.append([view(row, keys)])
            elif (shown := _optional_view(line)) is not None:
                choices.append([None, shown])
        if len(choices) - len(self.table.rows) > _MOST_OPTIONAL_LINES:
            return {"$contains": [view(row, keys) for row in self.table.rows]}
        listings = [[shown for shown in chosen if shown is not None] for chosen in product(*choices)]
        return listings[0] if len(listings) == 1 else {"$any": listings}

    def _line_features(self, data: bytes) -> Iterator[str]:
        if data.startswith(BOM_UTF8):
            yield "REG-4"
        if b"\r\n" in data or data.endswith(b"\r"):
            yield "REG-3"
        if data and not data.endswith(b"\n"):
            yield "REG-1"
        if max(Counter(row.wid for row in self.table.rows).values(), default=0) > 1:
            yield "REG-13"
        for line, row in self.lines:
            yield from ["REG-5"] if diagnosis.is_blank_line(line) else _features_of_line(line, row)


def _features_of_line(line: bytes, row: Row | None) -> Iterator[str]:
    text = line.decode(errors="replace")
    columns = text.split("\t")
    if _ODD_LINE_END.search(text):
        yield "REG-1"
    elif is_utf8(line) and re.search(r'[^\t -~]|[#"\\%]', _ODD_SPACE.sub("", text)):
        yield "REG-2"
    if row is None:
        yield "REG-11" if is_utf8(line) and _optional_view(line) else "REG-6"
    if len(columns) < 3:
        return
    if len(columns) != 4:
        yield "REG-8" if len(columns) == 3 else "REG-10"
    if any(grammar.pattern("folded").search(column[:1] + column[-1:]) for column in columns[:3]):
        yield "REG-9"
    status = columns[2].strip(" ")
    if status not in _PLAIN_STATUSES and (row or not status.isascii()):
        yield "REG-12"


def _token_features(row: Row) -> Iterator[str]:
    pairs = tokens.pairs(row.extra)
    if _ODD_SPACE.search(row.extra):
        yield "REG-16"
    if row.values("ws") and "workspace=" in row.extra:
        yield "REG-17"
    elif len(row.tokens) < len(pairs):
        yield "REG-15"


def _owner_rule(row: Row) -> str:
    claims = row.values("proc")
    if not any(claims) and row.values("pid"):
        return "REG-26"
    return "REG-18" if len(set(claims)) == 1 and claims[0] and not parse_pid(claims[0]) else "REG-25"


def _optional_view(line: bytes) -> dict[str, str] | None:
    """Gives the pattern for an unreadable line that a port may still show (REG-6)."""
    columns = [column.strip(b" ") for column in line.split(b"\t", 3)]
    if len(columns) < 3 or not columns[0] or not columns[1]:
        return None
    return {"wid": literal(columns[0]), "status": literal(columns[2])} if is_utf8(line) else {}


def view(row: Row, keys: list[str]) -> dict[str, Any]:
    shown: dict[str, Any] = {"wid": literal(row.wid), "started_at": literal(row.started_at), "status": str(row.status)}
    values = {key: value and literal(value) for key in keys for value in [row.get(key)]}
    return shown | {"tokens": values} if keys else shown
