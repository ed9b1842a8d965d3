"""The life of each attempt at a task, from the spawn or the retry that begins it to its verdict.

An `Attempt` is the model of the machine in spec/tables/attempt.toml, which says what follows what. Here are only the
table's guards and actions. An action emits an effect, and the effect's result comes back as the next event.

The order is report, verdict, receipt (ENG-19). So after a crash at any point, recovery reaches the same verdict.
"""

from enum import StrEnum
from typing import NamedTuple

from muster.core.edits import is_terminal
from muster.core.engine import receipts, rows
from muster.core.engine.arguments import Spawn
from muster.core.engine.drivers import Driver
from muster.core.engine.effects import Alert, Change, Deadline, Emit, Outcome, Save, WriteReport
from muster.core.engine.ledger import RETRY_MS
from muster.core.engine.mail import MailQueues
from muster.core.engine.receipts import Receipts
from muster.core.engine.sessions import Sessions
from muster.core.engine.verdicts import Verdict
from muster.core.machines import machine
from muster.core.refusal import Refusal
from muster.core.registry.revisions import Result
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster.core.registry.text import well_formed


class State(StrEnum):
    ADDING = "ADDING"
    REGISTERED = "REGISTERED"
    IN_TURN = "IN_TURN"
    REPORTING = "REPORTING"
    CLOSING = "CLOSING"
    HELD = "HELD"
    ENDED = "ENDED"


class Event(NamedTuple):
    """What each action is told. `cause` says what went wrong, if anything did."""

    now: int
    cause: str


class Workers:
    """What the attempts of one engine share. A driver outlives its attempt, to take the session's mail."""

    def __init__(self, sessions: Sessions, mail: MailQueues, receipts: Receipts, emit: Emit) -> None:
        self.sessions = sessions
        self.mail = mail
        self.receipts = receipts
        self.emit = emit
        self.has_agent = False
        self.holds_outcomes = True
        self.retry_ms = RETRY_MS
        self.is_released = False
        self.deadline: int | None = None  # when the outcomes that are held get their next try
        self.attempts: dict[str, Attempt] = {}  # by wid in lower case, as some disks ignore case
        self.drivers: dict[str, Driver] = {}  # by session id

    def attempt_of(self, row: Row) -> "Attempt | None":
        """Finds the attempt that this row stands for. Anybody can write any `sess` in a row (ENG-49)."""
        attempt = self.attempts.get(row.wid.lower())
        return attempt if attempt and (attempt.row.wid, attempt.session.id) == (row.wid, row.get("sess")) else None

    def in_state(self, *states: State) -> list["Attempt"]:
        return [attempt for attempt in self.attempts.values() if attempt.state in states]

    def try_again_later(self, now: int) -> None:
        if self.deadline is None:
            self.deadline = now + self.retry_ms
            self.emit(Deadline(self.deadline, self.try_again))

    def try_again(self, now: int) -> None:
        self.deadline = None
        for attempt in self.in_state(State.HELD):
            attempt.fire("try_again", now)

    def announce(self, row: Row, verdict: Verdict) -> None:
        """Sends the receipt for a verdict that has just made the row terminal, and for no other (ENG-25)."""
        try:
            self.receipts.send_receipt(row, verdict.reason, verdict.report, verdict.reply)
        except Refusal as refusal:  # ENG-57
            self.emit(Alert(f"{row.wid} is {row.status}, but its receipt was not delivered: {refusal}"))


class Attempt:
    """`row` is the row as it was judged, with which every verdict of this attempt is compared (ENG-39)."""

    def __init__(self, workers: Workers, task: Spawn, row: Row) -> None:
        self.state = State.ADDING
        self.task = task
        self.row = row
        self.session = rows.worker_session(row.tokens["sess"], task)
        self._workers = workers
        self._outcome: Outcome | None = None
        self._report = ""
        self.was_held = False
        self._alerts: list[str] = []
        self.has_other_verdict = False
        workers.attempts[row.wid.lower()] = self

    def fire(self, event: str, now: int, cause: str = "") -> None:
        machine("attempt", State).fire(self, event, Event(now, cause))

    def alert_once(self, text: str) -> None:
        if text not in self._alerts:
            self._alerts.append(text)
            self._workers.emit(Alert(text))

    # The results of effects, which become events

    def on_row(self, result: Result, _: Table, now: int) -> None:
        self.fire("row_saved" if isinstance(result, Row) else "row_refused", now)

    def _on_turn(self, outcome: Outcome, now: int) -> None:
        self._outcome = outcome
        self.fire("turn_ended", now)

    def _on_report(self, result: str | Exception, now: int) -> None:
        if isinstance(result, Exception):
            self.fire("report_failed", now, well_formed(f"its report cannot be written: {result}"))
        else:
            self._report = result
            self.fire("report_written", now)

    def _save(self, verdict: Verdict, now: int) -> None:
        def on_verdict(result: Result, table: Table, now: int) -> None:
            if isinstance(result, Row):
                self._workers.announce(result, verdict)
                self.fire("verdict_saved", now)
            else:
                current = table.find(self.row.wid)
                self.has_other_verdict = current is not None and is_terminal(current.status)
                self.fire("verdict_dropped", now, f"its verdict was dropped: {result}")  # ENG-48

        self._workers.emit(Save([Change(verdict.revision(self.row, now), on_verdict)]))

    # Guards

    @property
    def has_agent(self) -> bool:
        return self._workers.has_agent and not self._workers.is_released

    @property
    def has_returned(self) -> bool:
        return self._outcome is not None and self._outcome.error is None

    @property
    def has_report(self) -> bool:
        return bool(self._report)

    @property
    def has_recipient(self) -> bool:
        return bool(self.task.report_to)

    @property
    def may_hold(self) -> bool:
        return self._workers.holds_outcomes and self._outcome is not None

    # Actions

    def make_session(self, _: Event) -> None:
        self._workers.sessions.add(self.session)

    def start_driver(self, _: Event) -> None:
        """Runs the brief turn (ENG-17)."""
        workers = self._workers
        driver = workers.drivers[self.session.id] = Driver(self.session, workers.mail, workers.emit)
        driver.run_turn(receipts.opening(self.task.brief, self.task.report_to), self._on_turn)

    def write_report(self, _: Event) -> None:
        """Has the report written, whether or not the worker has a recipient (ENG-50)."""
        assert self._outcome
        self._workers.emit(WriteReport(self.row, self.task.brief, self._outcome, self._on_report))

    def give_verdict(self, event: Event) -> None:
        """Lets the brief turn decide (ENG-19, ENG-20)."""
        assert self._outcome
        if self._outcome.error is None:
            self._save(Verdict("finish", report=self._report, reply=self._outcome.reply), event.now)
        else:
            self._save(Verdict("fail", self._outcome.error, self._report), event.now)

    def fail_for_report(self, event: Event) -> None:
        """Fails a turn that returned (ENG-19), in the fixed words for that (ENG-61)."""
        assert self._outcome
        self._save(Verdict("fail", f"receipt-not-written: {event.cause}", reply=self._outcome.reply), event.now)

    def fail_row(self, event: Event) -> None:
        self._save(Verdict("fail", event.cause), event.now)

    def hold(self, event: Event) -> None:
        """Keeps the outcome in memory until the next try (ENG-51)."""
        self.was_held = True
        self.alert_once(f"the outcome of {self.row.wid} waits in memory: {event.cause}")
        self._workers.try_again_later(event.now)

    def take_mail(self, _: Event) -> None:
        """Lets the driver go on to later turns. If the outcome has been held, it has done so already."""
        if not self.was_held and (driver := self._workers.drivers.get(self.session.id)):
            driver.take_mail()

    def alert(self, event: Event) -> None:
        self.alert_once(f"{self.row.wid}: {event.cause}")

    def forget(self, _: Event) -> None:
        del self._workers.attempts[self.row.wid.lower()]
