"""Runs the core's engine on a table and a results folder in memory. It holds no rule of its own."""

from collections import deque

from muster.core.engine import effects
from muster.core.engine.attempts import Workers
from muster.core.engine.deliverables import Deliverable, read_report, reports_by_wid, weigh
from muster.core.engine.engine import EngineMachine
from muster.core.engine.ledger import UnsavedChanges
from muster.core.engine.mail import MailQueues
from muster.core.engine.receipts import Receipts
from muster.core.engine.rounds import GRACE_MS, Recovery, Round
from muster.core.engine.rows import Identity
from muster.core.engine.sessions import Sessions
from muster.core.engine.verdicts import Judgement
from muster.core.lock.liveness import Liveness
from muster.core.registry.ownership import Process
from muster.core.registry.revisions import Result
from muster.core.registry.table import Table
from muster_conformance.fuzz.model import NOW
from muster_conformance.profiles.engine.messages import Open

ALIVE, UNKNOWN = 1, 9_000_004  # the owners that are not dead


def liveness(process: Process) -> Liveness:
    return "alive" if process.pid == ALIVE else "unknown" if process.pid == UNKNOWN else "dead"


class Oracle:
    """Carries out each effect at once, except that a turn lasts until the model ends it.

    `files` are those that others have put among the results, or None while that is no folder.
    """

    def __init__(self) -> None:
        self.table = Table()
        self.files: dict[str, str] | None = {}
        self.now = NOW
        self.is_locked = False
        self.begun: list[effects.RunTurn] = []

    def open(self, settings: Open, pid: int) -> None:
        self.settings = settings
        self.grace_ms = settings.grace_ms or GRACE_MS
        self._effects = deque[effects.Effect]()
        self.turns: dict[str, effects.RunTurn] = {}  # those in progress, by session id
        self.cancelled: list[str] = []  # the sessions whose turns the port may still be waiting for
        self.sessions, self.mail = Sessions(), MailQueues(settings.mailbox_cap)
        self.workers = Workers(self.sessions, self.mail, Receipts("", self.sessions, self.mail), self._effects.append)
        self.workers.has_agent, self.workers.holds_outcomes = settings.agent, settings.hold_outcomes
        self.engine = EngineMachine(Identity(Process(pid), "host"), self.workers)
        self._unsaved = UnsavedChanges(lambda _: None, lambda row: self.engine.release_worker(row, self.now))
        self.engine.adopt(self.table, liveness)

    def tick(self) -> list[Judgement]:
        self.workers.try_again(self.now)
        self.settle()
        self.judge(round_ := Round(self.engine, self.grace_ms, self.settings.max_retries or 0))
        return round_.judgements

    def save(self, save: effects.Save) -> list[Result]:
        write = self._unsaved.write([change.revision for change in save.changes])
        write(self.table)
        if self.is_locked:
            self._unsaved.on_failed(write, TimeoutError())
        else:
            self.table = write.table
            self._unsaved.on_saved(write)
        save.then(write.new_results, self.table, self.now)
        return write.new_results

    def judge(self, judging: Round | Recovery) -> None:
        self.save(judging.decide({wid: self.deliverable(wid) for wid in judging.select(self.table)}, self.now))

    def reports(self, wid: str) -> dict[str, str]:
        files = self.files or {}
        return {name: files[name] for name in reports_by_wid(files, self.table.occupied_wids()).get(wid, [])}

    def deliverable(self, wid: str) -> Deliverable:
        reports = [read_report(name, text.encode()) for name, text in self.reports(wid).items()]
        return Deliverable("unknown") if self.files is None else weigh(reports)

    def settle(self) -> None:
        while self._effects:
            match effect := self._effects.popleft():
                case effects.RunTurn(session):
                    self.turns[session.id] = effect
                    self.begun.append(effect)
                case effects.CancelTurn(session_id) if self.turns.pop(session_id, None):
                    self.cancelled.append(session_id)
                case effects.WriteReport():
                    effect.then(NotADirectoryError() if self.files is None else "report.md", self.now)
                case effects.Save():
                    self.save(effect)
