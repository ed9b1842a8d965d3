"""Looks at a table that a port has saved."""

from collections import Counter
from collections.abc import Set
from itertools import chain
from typing import Any

import msgspec

from muster.core.registry import diagnosis, tokens
from muster.core.registry.lint import unreadable_lines
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster_conformance.errors import Mismatch
from muster_conformance.profiles.registry import keeping
from muster_conformance.scenes import pattern_checks
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.variables import TABLE
from muster_conformance.steps import Step, step
from muster_conformance.text import show_bytes, show_lines


class _SavedRow(msgspec.Struct):
    """What the pattern for a row sees."""

    started_at: str
    status: str
    extra: str
    words: list[str]
    tokens: dict[str, str]
    occurrences: dict[str, int]


@step("registry.table")
class CheckTable(Step):
    """Checks the saved table. `rows` has a pattern for each wid of interest, or null if it must have no row.
    `lines` is the number of lines that are not blank, and `keeps` lists lines that must be there, byte for byte.
    """

    rows: dict[str, Any] = {}
    lines: int | None = None
    keeps: list[str] = []
    path: str = "${path}"

    def validate(self, given: Set[str]) -> None:
        pattern_checks.check(self.rows, dict[str, _SavedRow], "rows")

    def run(self, scene: Scene) -> None:
        data = scene.folder.read(self.path) or b""
        try:
            self._check(scene, data)
        except Mismatch as mismatch:
            mismatch.details["table afterwards"] = show_bytes(data)
            if unreadable := [f"line {each.line}: {each.message}" for each in unreadable_lines(Table(data))]:
                mismatch.details["its unreadable lines"] = show_lines(unreadable)
            raise

    def _check(self, scene: Scene, data: bytes) -> None:
        table = Table(data)
        for wid, pattern in self.rows.items():
            rows = table.rows_of(scene.fill(wid))
            if len(rows) > 1:
                raise Mismatch(f"the table has {len(rows)} rows for {wid}")
            scene.expect(pattern, _view(rows[0]) if rows else None, f"row {wid}")

        missing = Counter(map(scene.folder.content, self.keeps)) - Counter(data.split(b"\n"))
        if missing:
            raise Mismatch(f"this line was lost or changed: {show_bytes(next(iter(missing)))}")

        if self.lines is not None:
            written = sum(not diagnosis.is_blank_line(line) for line in table.lines())
            scene.expect(self.lines, written, "the number of lines")


@step("registry.kept")
class CheckKept(Step):
    """Compares the table with the one last remembered. Only the rows of `wids` may be new or differ, and they keep
    every word but the tokens of the keys in `changed`, which may also name `started_at`. The values of `lease`,
    `claimed`, `inst` and `stop` may change. The other lines are kept as REG-43 says or, with `exact`, as REG-44 does.
    """

    wids: list[str]
    changed: list[str] = []
    exact: bool = False

    def run(self, scene: Scene) -> None:
        before = Table(scene.folder.remembered.get(str(scene.folder.path(TABLE))) or b"")
        after, wids = scene.folder.table(), set(scene.fill(self.wids))
        losses = chain(
            keeping.lost_words(before, after, wids, self.changed),
            keeping.lost_lines(before, after, wids),
            keeping.moved_bytes(before, after, wids) if self.exact else (),
        )
        if loss := next(losses, None):
            raise Mismatch(loss, {"table afterwards": show_bytes(after.to_bytes())})


def _view(row: Row) -> dict[str, Any]:
    words = keeping.words_of(row)
    occurrences = Counter(key for key, _ in tokens.pairs(row.extra))
    return msgspec.structs.asdict(_SavedRow(row.started_at, str(row.status), row.extra, words, row.tokens, occurrences))
