"""What a round makes of each unfinished row."""

from collections.abc import Mapping
from datetime import tzinfo
from functools import cached_property

from muster.core.decisions import Value, decision_table
from muster.core.dispatcher.sessions import Roster, Session, state_of
from muster.core.dispatcher.settings import Watch
from muster.core.dispatcher.workers import retries_made
from muster.core.engine import verdicts
from muster.core.engine.deliverables import Deliverable
from muster.core.registry.row import Row, Status
from muster.core.registry.stamps import parse_stamp
from muster.core.registry.table import Table


class Finding(verdicts.Judgement, frozen=True):
    """A decision with its evidence. `session` is the one to promote the row with."""

    evidence: Mapping[str, Value]
    session: str = ""

    @property
    def has_dead_owner(self) -> bool:
        return self.evidence["owner"] == "dead"

    @property
    def worry(self) -> str | None:
        """Why a row that stays as it is deserves an alert. A dead owner's has nobody else to look after it."""
        if self.needs_a_person:
            return self.reason
        if self.has_dead_owner and self.rule.name in ("keep-running", "session-unknown"):
            return f"its owner is dead, and the state of its session is {self.evidence.get('session', 'unknown')}"
        return None


class Round:
    """The evidence that all rows of one round share."""

    def __init__(self, table: Table, sessions: Roster, watch: Watch, now: int, zone: tzinfo) -> None:
        self.table, self.sessions, self.watch, self.now, self.zone = table, sessions, watch, now, zone

    def judge(
        self, row: Row, owner: verdicts.Owner, deliverable: Deliverable, sidecars: Mapping[str, str] | None = None
    ) -> Finding:
        """Until the `sidecars` are given, they are taken to allow a retry. Few rows get far enough to need them."""
        if row.status is Status.PROVISIONING:
            return self._reconcile(row, owner, deliverable)
        has_brief = sidecars is None or bool(sidecars.get(".brief", "").strip())
        retry = verdicts.retry_of(retries_made(row, sidecars or {}), self.watch.max_retries, has_brief)
        session = state_of(row, self.sessions, owner == "own")
        age = verdicts.age_of(row, self.now, self.watch.grace_ms, self.zone)
        rule = verdicts.judge(owner, session, deliverable.outcome, age, retry, self.watch.recover)
        evidence = {"owner": owner, "session": session, "deliverable": deliverable.outcome, "age": age, "retry": retry}
        return Finding(row, rule, deliverable, evidence)

    def _reconcile(self, row: Row, owner: verdicts.Owner, deliverable: Deliverable) -> Finding:
        match, session = self._match(row)
        age = verdicts.age_of(row, self.now, self.watch.provisioning_stale_ms, self.zone)
        evidence = {"owner": owner, "age": age, "match": match, "deliverable": deliverable.outcome}
        return Finding(row, decision_table("reconcile").decide(**evidence), deliverable, evidence, session)

    def _match(self, row: Row) -> tuple[str, str]:
        if self.sessions is None:
            return "unknown", ""
        if (named := row.get("sess") or "") in self.sessions:
            return "one", named
        if not named and (candidates := self._candidates(row)):
            is_dated = None not in (candidates[0].updated_at, self._started(row))
            if len(candidates) == 1 and _wid_in_title(candidates[0]) and is_dated:
                return "one", candidates[0].session_id
            return "doubtful", ""
        return "none" if self.sessions or self.watch.recover else "empty-list", named

    def _candidates(self, row: Row) -> list[Session]:
        parent, started = row.get("parent"), self._started(row) or 0
        children = [*self._unnamed.get((parent, row.wid), ()), *self._unnamed.get((parent, ""), ())]
        return [child for child in children if child.updated_at is None or child.updated_at >= started]

    def _started(self, row: Row) -> int | None:
        return parse_stamp(row.started_at, self.zone)

    @cached_property
    def _unnamed(self) -> dict[tuple[str | None, str], list[Session]]:
        """The children that no row names, by their parent and the wid in their title."""
        named = {row.get("sess") for row in self.table.rows}
        children: dict[tuple[str | None, str], list[Session]] = {}
        for session in (self.sessions or {}).values():
            if session.parent_session_id and session.session_id not in named:
                children.setdefault((session.parent_session_id, _wid_in_title(session)), []).append(session)
        return children


def _wid_in_title(session: Session) -> str:
    wid, dot, _ = (session.title or "").partition("·")
    return wid if dot else ""
