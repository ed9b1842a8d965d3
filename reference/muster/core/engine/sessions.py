"""The sessions of one process, and how a name finds one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from muster.core.refusal import Code, Refusal
from muster.core.registry.row import Row
from muster.core.registry.table import Table

_NUMBER = "([0-9]{1,15})"


class Session(msgspec.Struct, frozen=True, gc=False):
    id: str
    title: str | None = None
    workspace: str | None = None
    provider: str | None = None
    model: str | None = None
    effort: str | None = None
    wid: str | None = None  # the worker for which it was made or adopted


@dataclass(unsafe_hash=True)
class Ambiguous(Refusal):
    candidates: Sequence[Session] = field(hash=False)

    def __init__(self, target: str, candidates: Sequence[Session]) -> None:
        super().__init__(Code.AMBIGUOUS, f"{len(candidates)} sessions match {target!r}: use the id of one")
        self.candidates = candidates


class Sessions:
    def __init__(self, prefix: str = "session-") -> None:
        self.prefix = prefix
        self._id = re.compile(re.escape(prefix) + _NUMBER)
        self._next = 0
        self._by_id: dict[str, Session] = {}
        self._by_name: dict[tuple[str, str | None], dict[str, Session]] = {}

    def is_issued_here(self, session_id: str) -> bool:
        """Tells whether this id has the form that `new_id` gives."""
        return bool(self._id.fullmatch(session_id))

    def serves(self, row: Row) -> bool:
        """Tells whether the row's `sess` names a session that was made or adopted for its wid (ENG-49, ENG-56)."""
        session = self._by_id.get(row.get("sess") or "")
        return session is not None and session.wid == row.wid

    def new_id(self) -> str:
        """Gives an id that no session has had (ENG-1): the prefix, and a higher number than any before (ENG-58)."""
        while (session_id := f"{self.prefix}{self._next}") in self._by_id:
            self._next += 1
        self._next += 1
        return session_id

    def reserve(self, table: Table) -> None:
        """Moves the counter past every id in the table, whoever's row it is and even if it is unreadable (ENG-43)."""
        numbers = re.findall(rf"[ \t]sess={self._id.pattern}(?![^ \t\r\n])".encode(), table.to_bytes())
        self._next = max(self._next, max(map(int, numbers), default=-1) + 1)

    def add(self, session: Session) -> Session:
        self.remove(session.id)
        self._by_id[session.id] = session
        for name in _names(session):
            self._by_name.setdefault(name, {})[session.id] = session
        return session

    def remove(self, session_id: str) -> None:
        if session := self._by_id.pop(session_id, None):
            for name in _names(session):
                del self._by_name[name][session_id]
                if not self._by_name[name]:
                    del self._by_name[name]

    def resolve(self, target: str) -> Session:
        """Finds the session with this id, or else the only one with this title, or else this workspace (ENG-2)."""
        if target in self._by_id:
            return self._by_id[target]
        matches = self._by_name.get(("title", target)) or self._by_name.get(("workspace", target))
        if not matches:
            raise Refusal(Code.NO_SESSION, f"no session matches {target!r}")
        if len(matches) > 1:
            raise Ambiguous(target, list(matches.values()))  # ENG-59: in the order in which they were made
        return next(iter(matches.values()))

    def recipient(self, report_to: str) -> Session:
        """Finds the session that gets a receipt (ENG-24). A wid that matches nothing else names its worker's."""
        try:
            return self.resolve(report_to)
        except Refusal:
            if workers := self._by_name.get(("wid", report_to)):
                return next(reversed(workers.values()))
            raise


def _names(session: Session) -> list[tuple[str, str | None]]:
    names = ("title", session.title), ("workspace", session.workspace), ("wid", session.wid)
    return [name for name in names if name[1]]
