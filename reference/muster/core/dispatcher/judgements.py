"""What a round makes of each unfinished row: it gathers the evidence, and asks the decision tables. Nothing is written.

A RUNNING row goes to spec/tables/verdict.toml, as an engine's does, and a PROVISIONING row to reconcile.toml.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import tzinfo
from functools import cached_property
from typing import NamedTuple

from muster.core.decisions import Value, decision_table
from muster.core.dispatcher.deliverables import with_inbox
from muster.core.dispatcher.effects import FindReports, Operation, ReadSidecars
from muster.core.dispatcher.sessions import Session, SessionsIfKnown, state_of
from muster.core.dispatcher.settings import Watch
from muster.core.dispatcher.workers import retries_made
from muster.core.engine import verdicts
from muster.core.engine.deliverables import NOTHING, Deliverable
from muster.core.registry.row import Row, Status
from muster.core.registry.stamps import parse_stamp
from muster.core.registry.table import Table

_UNFINISHED = Status.PROVISIONING, Status.RUNNING


class RowJudgement(verdicts.Judgement, frozen=True):
    """A judgement with its evidence. `session` is the one to promote the row with."""

    evidence: Mapping[str, Value]
    session: str = ""

    @property
    def has_dead_owner(self) -> bool:
        return self.evidence["owner"] == "dead"

    @property
    def alert(self) -> str | None:
        """Says why a row that stays as it is causes an alert. A dead owner's has nobody to look after it (DSP-29)."""
        if self.needs_a_person:
            return self.reason
        if self.has_dead_owner and self.rule.name in ("keep-running", "session-unknown"):
            return f"its owner is dead, and the state of its session is {self.evidence.get('session', 'unknown')}"
        return None


class Survey(NamedTuple):
    """All that a round has found out, before it changes anything."""

    judgements: list[RowJudgement]
    foreign_rows: int  # how many unfinished rows are not ours to judge
    duplicates: set[str]  # the wids for which nothing is done, since they have several rows
    deliverables: dict[str, Deliverable]
    sidecars: dict[str, dict[str, str]]  # of each worker that may be retried


class Evidence:
    """The evidence that all rows of one round share."""

    def __init__(self, table: Table, sessions: SessionsIfKnown, watch: Watch, now: int, zone: tzinfo) -> None:
        self.table, self.sessions, self.watch, self.now, self.zone = table, sessions, watch, now, zone

    def survey(
        self, owner_of: Callable[[Row], verdicts.Owner], pending: Sequence[Row] = (), only: Sequence[Row] = ()
    ) -> Operation[Survey]:
        """Judges the unfinished rows that are own or a dead owner's, unless their wid has several (DSP-22).

        The `pending` rows are terminal. Their receipts need their deliverables, which the same listing gives.
        `only` narrows the survey to some of the table's rows.
        """
        unfinished = list(filter(_is_unfinished, only)) if only else self.table.rows_that(_is_unfinished)
        repeated = self.table.repeated_among({row.wid for row in (*unfinished, *pending)})
        owned = [(row, owner_of(row)) for row in unfinished if row.wid not in repeated]
        ours = [(row, owner) for row, owner in owned if owner != "other"]

        not_running = [row for row, owner in ours if state_of(row, self.sessions, owner == "own") != "running"]
        reports = yield from FindReports(self.table, {row.wid for row in (*not_running, *pending)})
        deliverables = yield from with_inbox(reports)
        judgements, sidecars = [], {}
        for row, owner in ours:
            judgement = self.judge(row, owner, deliverables.get(row.wid, NOTHING))
            if judgement.rule.then == "retry":
                try:
                    sidecars[row.wid] = yield from ReadSidecars(row.wid)
                    judgement = self.judge(row, owner, NOTHING, sidecars[row.wid])
                except (OSError, UnicodeError) as error:  # DSP-19: the row is left alone
                    unknown = Deliverable("unknown", reason=f"a sidecar is unreadable: {error}")
                    judgement = self.judge(row, owner, unknown)
            judgements.append(judgement)
        return Survey(judgements, len(owned) - len(ours), repeated, deliverables, sidecars)

    def judge(
        self, row: Row, owner: verdicts.Owner, deliverable: Deliverable, sidecars: Mapping[str, str] | None = None
    ) -> RowJudgement:
        """Judges an own row (DSP-24), or a dead owner's, which may be a ghost (DSP-28) or be taken over (DSP-29).

        Until the `sidecars` are given, they are taken to allow a retry. Few rows get far enough to need them.
        """
        if row.status is Status.PROVISIONING:
            return self._reconcile(row, owner, deliverable)
        has_brief = sidecars is None or bool(sidecars.get(".brief", "").strip())
        retry = verdicts.retry_of(retries_made(row, sidecars or {}), self.watch.max_retries, has_brief)
        session = state_of(row, self.sessions, owner == "own")
        age = verdicts.age_of(row, self.now, self.watch.grace_ms, self.zone)
        rule = verdicts.judge(owner, session, deliverable.outcome, age, retry, self.watch.recover)
        evidence = {"owner": owner, "session": session, "deliverable": deliverable.outcome, "age": age, "retry": retry}
        return RowJudgement(row, rule, deliverable, evidence)

    def _reconcile(self, row: Row, owner: verdicts.Owner, deliverable: Deliverable) -> RowJudgement:
        """Judges a PROVISIONING row, by whether its session was ever made (DSP-31)."""
        match, session = self._match(row)
        age = verdicts.age_of(row, self.now, self.watch.provisioning_stale_ms, self.zone)
        evidence = {"owner": owner, "age": age, "match": match, "deliverable": deliverable.outcome}
        return RowJudgement(row, decision_table("reconcile").decide(**evidence), deliverable, evidence, session)

    def _match(self, row: Row) -> tuple[str, str]:
        """Gives the evidence `match` (DSP-31) and its session, which is adopted only if it is surely the worker's."""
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
        """Lists the sessions that may be the one that a row with no `sess` had created (DSP-32)."""
        parent, started = row.get("parent"), self._started(row) or 0
        children = [*self._children.get((parent, row.wid), ()), *self._children.get((parent, ""), ())]
        recent = [child for child in children if child.updated_at is None or child.updated_at >= started]
        return [child for child in recent if child.session_id not in self._named]

    def _started(self, row: Row) -> int | None:
        return parse_stamp(row.started_at, self.zone)

    @cached_property
    def _named(self) -> set[str | None]:
        """Gives the sessions that rows name. That reads every row, so it is asked last."""
        return {row.get("sess") for row in self.table.each_row()}

    @cached_property
    def _children(self) -> dict[tuple[str | None, str], list[Session]]:
        """Groups the sessions that have a parent, by that and the wid in their title."""
        children: dict[tuple[str | None, str], list[Session]] = {}
        for session in (self.sessions or {}).values():
            if session.parent_session_id:
                children.setdefault((session.parent_session_id, _wid_in_title(session)), []).append(session)
        return children


def _is_unfinished(row: Row) -> bool:
    return row.status in _UNFINISHED


def _wid_in_title(session: Session) -> str:
    wid, dot, _ = (session.title or "").partition("·")
    return wid if dot else ""
