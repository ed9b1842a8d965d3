"""A row: one worker, as a value."""

from enum import StrEnum

import msgspec

from muster.core import grammar
from muster.core.refusal import Code, Refusal
from muster.core.registry import tokens
from muster.core.registry.text import well_formed

ROW = grammar.pattern("row", "WID", "STARTED_AT", "STATUS", "EXTRA")


class Status(StrEnum):
    """The state of a task, not of the process or session that works on it (REG-11, REG-12)."""

    PROVISIONING = "PROVISIONING"
    RUNNING = "RUNNING"
    DONE = "DONE"
    FAILED = "FAILED"
    STOPPED = "STOPPED"


class Row(msgspec.Struct, frozen=True, gc=False, eq=False):
    """The four columns of one worker (REG-7). Columns that would not be read back as they are given are refused."""

    wid: str
    started_at: str
    status: Status
    extra: str

    def __post_init__(self) -> None:
        found = ROW.fullmatch(line := "\t".join(self.columns))
        is_read_back = found and found.group("WID", "STARTED_AT", "STATUS") == self.columns[:3]
        if not (is_read_back and isinstance(self.status, Status) and well_formed(line) == line):
            raise Refusal(Code.BAD_VALUE, f"these columns do not make a row: {self.columns!a:.200}")

    @property
    def columns(self) -> tuple[str, str, Status, str]:
        return self.wid, self.started_at, self.status, self.extra

    @property
    def tokens(self) -> dict[str, str]:
        return tokens.read(self.extra)

    def get(self, key: str) -> str | None:
        """Returns the value of one token. The first occurrence wins, and an empty value is absent (REG-15)."""
        values = self.values(key)
        return (values[0] or None) if values else None

    def values(self, key: str) -> list[str]:
        """Returns every value that the row gives for a key, in order, empty ones included."""
        return tokens.pattern_of(key).findall(self.extra)

    def as_json(self) -> dict[str, object]:
        return {"wid": self.wid, "started_at": self.started_at, "status": self.status, "tokens": self.tokens}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Row) and self.columns == other.columns

    def __hash__(self) -> int:
        return hash(self.columns)


class ParsedRow(Row, frozen=True):
    """A row whose columns the grammar has just matched. A second check would double the time of reading."""

    def __post_init__(self) -> None:
        pass
