"""The engine as a pure machine: commands, results and the time go in, and effects come out.

How it works. A spawn adds a row, and begins an attempt (attempts.py). If there is an agent, the attempt starts a driver
(drivers.py), and gives the verdict when the brief turn ends. Rows that have no driver get theirs from a round of the
watchdog or from recovery (rounds.py), from `stop`, or from shutdown. Nothing here waits. What takes time is emitted as
an effect (effects.py), and a command whose caller waits for a write returns its `Save` instead.

What it keeps true:

- A row gets one verdict. Each is a revision of the row as it was judged, and all but the first are dropped (ENG-39).
- A receipt follows only a verdict that has taken effect (ENG-25).
- A wid has at most one attempt, and is taken for as long as it has one (ENG-52).
- A row has power only over the session that was made or adopted for its wid (ENG-49), never the host's (ENG-56).
- After shutdown has begun, no turn begins (ENG-22).
"""

from collections.abc import Callable, Sequence

from muster.core.engine import rows
from muster.core.engine.arguments import Spawn
from muster.core.engine.attempts import Attempt, State, Workers
from muster.core.engine.deliverables import reports_by_wid
from muster.core.engine.effects import Alert, Change, Save
from muster.core.engine.mail import Message
from muster.core.engine.sessions import Session
from muster.core.engine.verdicts import Verdict
from muster.core.lock.liveness import Liveness
from muster.core.refusal import Code, Refusal
from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.ownership import Process
from muster.core.registry.revisions import Result, Revision
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster.core.registry.text import is_word


class EngineMachine:
    def __init__(self, me: rows.Identity, workers: Workers) -> None:
        for address in me.host or "", workers.sessions.prefix:
            if not is_word(address):  # ENG-12
                raise Refusal(Code.BAD_VALUE, f"{address!r} goes into rows as an address, so it cannot hold whitespace")
        self.me = me
        self.workers = workers
        self.inherited: set[str] = set()
        self._stray_reports: set[str] = set()  # those that had no row at the start
        if me.host:
            workers.sessions.add(Session(me.host))

    def adopt(self, table: Table, liveness: Callable[[Process], Liveness], results: Sequence[str] = ()) -> None:
        """Makes the sessions of earlier runs addressable again (ENG-42). `results` are the names in that folder."""
        if foreign := foreign_format(table):
            raise Refusal(Code.NOT_A_TABLE, f"the engine's table cannot be used: {foreign}")
        sessions = self.workers.sessions
        sessions.reserve(table)
        for row in rows.adoptable(table, self.me, sessions, liveness):
            sessions.add(rows.session_of(row))
            self.inherited.add(row.wid)
        self._stray_reports = set(results).difference(*reports_by_wid(results, table.occupied_wids()).values())

    def require_open(self) -> None:
        if self.workers.is_released:  # ENG-15
            raise Refusal(Code.RELEASED, "registry released")

    # Commands, whose arguments have been checked (arguments.py)

    def spawn(self, task: Spawn, now: int) -> tuple[Session, Save]:
        """Adds the row (ENG-10). Whether the table has the wid is asked in that same write (ENG-11)."""
        self.require_open()
        workers = self.workers
        if task.wid.lower() in workers.attempts:  # ENG-52
            raise Refusal(Code.WID_TAKEN, f"wid {task.wid!r} belongs to a worker that is still at work")
        if reports := reports_by_wid(self._stray_reports, [task.wid]).get(task.wid):  # ENG-65
            raise Refusal(Code.WID_TAKEN, f"wid {task.wid!r} has the report {reports[0]!a}; use another, or remove it")
        row = rows.new_row(task, workers.sessions.new_id(), workers.has_agent, self.me, now)
        attempt = Attempt(workers, task, row)
        return attempt.session, Save([Change(Revision(row), attempt.on_row)])

    def send(self, target: str, content: str, sender: str) -> Session:
        """Delivers a message to the one session that the target names (ENG-13)."""
        session = self.workers.sessions.resolve(target)
        self.workers.mail.send(session.id, Message(content, sender))
        return session

    def stop(self, table: Table, wid: str, reason: str, now: int) -> Save:
        """Calls off a task. Its session stays addressable (ENG-16)."""
        row = table.find(wid)
        if not (row and self.me.owns(row)):
            raise Refusal(Code.NOT_FOUND, f"this engine has no worker {wid!r}")
        return Save([self.close(row, Verdict("stop", reason), now, then=self._call_off)])

    def stop_driver(self, session_id: str, now: int, reason: str = "driver-exited: stopped") -> None:
        """Stops a driver, and fails its row if the brief turn has not ended (ENG-21)."""
        if driver := self.workers.drivers.pop(session_id, None):
            driver.stop()
            attempt = self.workers.attempts.get((driver.session.wid or "").lower())
            if attempt and attempt.session is driver.session:
                attempt.fire("driver_exited", now, reason)

    def release_session(self, session_id: str, now: int) -> None:
        """Forgets a session, its unread mail and its driver (ENG-21). Its row stays."""
        workers = self.workers
        if unread := workers.mail.pending(session_id):  # ENG-57
            workers.emit(Alert(f"{session_id} was released with {unread} message(s) unread"))
        workers.mail.purge(session_id)
        self.stop_driver(session_id, now, "driver-exited: session-gone")
        workers.sessions.remove(session_id)

    # Shutdown (ENG-22), in three stages. Between them, the writes that are under way can end.

    def stop_drivers(self, now: int) -> None:
        self.workers.is_released = True
        for attempt in self.workers.in_state(State.IN_TURN):
            attempt.fire("shut_down", now)
        for session_id in list(self.workers.drivers):
            self.stop_driver(session_id, now)

    def stop_holding(self, now: int) -> None:
        """Gives each outcome that is held its last try (ENG-51)."""
        self.workers.holds_outcomes = False
        self.workers.try_again(now)

    def fail_running(self, table: Table, now: int) -> Save:
        """Fails every own RUNNING row. Even with none, the write tries the unsaved changes once more (ENG-40)."""
        verdict = Verdict("fail", "registry-shutdown")  # ENG-61
        return Save([self.close(row, verdict, now, then=self._call_off) for row in self.me.running_in(table)])

    # Verdicts that no driver gives

    def close(self, row: Row, verdict: Verdict, now: int, then: Callable[[Row, int], None]) -> Change:
        """Gives `row` the verdict. If that takes effect, `then` gets the row, and the receipt is sent (ENG-26)."""

        def on_verdict(result: Result, _: Table, now: int) -> None:
            if isinstance(result, Row):
                then(result, now)
                self.workers.announce(result, verdict)

        return Change(verdict.revision(row, now), on_verdict)

    def release_worker(self, row: Row, now: int) -> None:
        """Ends the row's attempt, and releases its session: after a round (ENG-36), or if it lost its wid (ENG-40)."""
        if attempt := self.workers.attempt_of(row):
            attempt.fire("called_off", now)  # an attempt that has ended writes no report
        if self.workers.sessions.serves(row):
            self.release_session(row.tokens["sess"], now)

    def _call_off(self, row: Row, now: int) -> None:
        if attempt := self.workers.attempt_of(row):
            attempt.fire("called_off", now)
        if self.workers.sessions.serves(row):
            self.stop_driver(row.tokens["sess"], now)
