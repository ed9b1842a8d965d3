"""Verdicts from evidence: the watchdog's on own rows that have no driver, and recovery's on those of a dead process.

Both first name the rows whose deliverables they need, and then put the evidence to the one decision table (ENG-31).
"""

from collections.abc import Callable, Mapping
from functools import partial

from muster.core.engine import rows
from muster.core.engine.attempts import Attempt, State
from muster.core.engine.deliverables import NOTHING, Deliverable
from muster.core.engine.effects import Alert, Change, Save
from muster.core.engine.engine import EngineMachine
from muster.core.engine.verdicts import Judgement, Owner, SessionState, age_of, judge, retry_of
from muster.core.legacy import RECOVERY_SWITCH
from muster.core.lock.liveness import Liveness
from muster.core.registry.numbers import parse_count
from muster.core.registry.ownership import Process, owner_of
from muster.core.registry.revisions import Result, Revision
from muster.core.registry.row import Row, Status
from muster.core.registry.table import Table

# ENG-38
INTERVAL_MS = 30_000
GRACE_MS = 600_000
MAX_RETRIES = 2


class Round:
    """One round of the watchdog. Make it just before the table is read. It keeps nothing for the next (ENG-54)."""

    def __init__(self, engine: EngineMachine, grace_ms: int, max_retries: int) -> None:
        self.judgements: list[Judgement] = []
        self._engine = engine
        self._grace_ms = grace_ms
        self._max_retries = max_retries
        self._changed: set[str] = set()
        self._at_work = engine.workers.in_state(State.REGISTERED, State.IN_TURN)

    def select(self, table: Table) -> set[str]:
        """Returns the wids of the own RUNNING rows whose sessions have ended.

        Life is judged before the folder is listed, so that a worker which ends in between has left its report.
        """
        self._table, self._rows = table, self._engine.me.running_in(table)
        running = {row.wid for row in self._rows}
        for attempt in self._at_work:
            if attempt.row.wid not in running and attempt.state in (State.REGISTERED, State.IN_TURN):  # ENG-48
                attempt.alert_once(f"{attempt.row.wid} is at work, but its row has vanished or was changed")
        self._ended = {row.wid for row in self._rows if not self._is_running(row)}
        return self._ended

    def decide(self, found: Mapping[str, Deliverable], now: int) -> Save:
        """Judges every row, and makes all the changes in one write."""
        self.judgements = [self._judge(row, found.get(row.wid, NOTHING), now) for row in self._rows]
        return Save([self._change(judgement, now) for judgement in self.judgements if judgement.is_change])

    def conclude(self, last_round: list[Judgement]) -> list[str]:
        """Forgets the judgements that the write dropped, raises the alerts, and returns the lines to log (ENG-37).

        A row that is left alone for the same reason as in the last round is no news.
        """
        self.judgements = [each for each in self.judgements if not each.is_change or each.row.wid in self._changed]
        known = {(each.row.wid, each.rule.name) for each in last_round if each.rule.then != "retry"}
        news = [each for each in self.judgements if (each.row.wid, each.rule.name) not in known]
        for judgement in news:
            if judgement.rule.then == "fail" or judgement.needs_a_person:
                self._engine.workers.emit(Alert(str(judgement)))
        return [str(judgement) for judgement in news]

    def _is_running(self, row: Row) -> bool:
        """Tells whether the row has a driver, or a verdict on its way (ENG-32)."""
        workers = self._engine.workers
        if attempt := workers.attempt_of(row):
            return attempt.state is not State.REGISTERED
        return workers.sessions.serves(row) and row.tokens["sess"] in workers.drivers

    def _judge(self, row: Row, deliverable: Deliverable, now: int) -> Judgement:
        workers = self._engine.workers
        # REG-37: a wid with several rows gets no verdict, so it is put to the table as if it were another's.
        owner: Owner = "other" if row.wid in self._table.repeated_wids else "own"
        session: SessionState = "ended" if row.wid in self._ended else "running"
        age = age_of(row, now, self._grace_ms)
        has_brief = workers.attempt_of(row) is not None
        retry = retry_of(parse_count(row.get("retries")), self._max_retries, has_brief, workers.has_agent)
        return Judgement(row, judge(owner, session, deliverable.outcome, age, retry, recovering=False), deliverable)

    def _change(self, judgement: Judgement, now: int) -> Change:
        engine, attempt = self._engine, self._engine.workers.attempt_of(judgement.row)

        def release(_: Row, now: int) -> None:
            self._changed.add(judgement.row.wid)
            engine.release_worker(judgement.row, now)

        def begin_again(result: Result, table: Table, now: int) -> None:
            """Begins a new attempt, with the brief that the old one had (ENG-34)."""
            if attempt and isinstance(result, Row):
                release(result, now)
                Attempt(engine.workers, attempt.task, result).on_row(result, table, now)

        if judgement.is_verdict:
            return engine.close(judgement.row, judgement.verdict, now, then=release)
        respawn = partial(rows.respawned, session_id=engine.workers.sessions.new_id(), now=now)
        return Change(Revision(judgement.row, respawn), begin_again)


class Recovery:
    """The recovery of one engine, at its start. It takes no row unless the environment asks for it (ENG-45)."""

    def __init__(self, engine: EngineMachine, environment: Mapping[str, str], liveness: Callable[[Process], Liveness]):
        self.is_asked_for = environment.get(RECOVERY_SWITCH) == "1"
        self.audit: list[str] = []
        self._engine = engine
        self._liveness = liveness

    def select(self, table: Table) -> set[str]:
        """Returns the wids of this host's foreign RUNNING rows whose owner is proved dead (ENG-45)."""
        me = self._engine.me
        foreign = [row for row in table.rows if row.status is Status.RUNNING and me.may_hold(row) and not me.owns(row)]
        self._rows = [row for row in foreign if (owner := owner_of(row)) and self._liveness(owner) == "dead"]
        return {row.wid for row in self._rows}

    def decide(self, found: Mapping[str, Deliverable], now: int) -> Save:
        """Claims each row, and gives its verdict in the same write (ENG-46, ENG-47)."""
        changes = []
        for row in self._rows:
            # Sessions and briefs died with their process, so neither age nor a retry can matter.
            rule = judge("dead", "absent", found[row.wid].outcome, age="unknown", retry="no-brief", recovering=True)
            judgement = Judgement(row, rule, found[row.wid])
            if judgement.is_verdict:
                verdict = judgement.verdict._replace(claimant=self._engine.me.process)
                changes.append(self._engine.close(row, verdict, now, then=partial(self._record, judgement)))
            else:
                self._engine.workers.emit(Alert(f"not recovered: {judgement}"))
        return Save(changes)

    def _record(self, judgement: Judgement, row: Row, _: int) -> None:
        """Writes the audit line of a verdict that has taken effect (ENG-64)."""
        self.audit.append(f"worker_recovered {row.wid} {row.status} by the rule {judgement.rule.name}")
        self._engine.workers.emit(Alert(self.audit[-1]))
