"""The actions that the models of an engine share. Each is done to the oracle and to the port, and the two are compared.

The oracle says what must follow. All that is said here is where a port is free to differ from it.
"""

import re
from typing import Any

from muster.core.engine import arguments, rounds, tools
from muster.core.engine.effects import Outcome
from muster.core.engine.receipts import HINT
from muster.core.engine.sessions import Ambiguous
from muster.core.lock.liveness import Liveness
from muster.core.refusal import Refusal
from muster.core.registry.ownership import Process
from muster.core.registry.row import Row
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import PATH, Model, Setting, variable
from muster_conformance.profiles.engine import messages as m
from muster_conformance.profiles.engine.fuzz.oracle import Oracle
from muster_conformance.profiles.engine.steps import AskStatus, CheckReceipts, CheckReport, Send, Spawn
from muster_conformance.profiles.registry.steps import CheckTable
from muster_conformance.scenes.scene import CONSTANTS
from muster_conformance.steps.callbacks import CheckCalls, Release, ScriptCalls
from muster_conformance.steps.requests import Settle

TURN = "engine.turn"
ALIVE, UNKNOWN = 1, 9_000_004  # the owners that are not dead

_PIECES = [
    *["twelve", "账" * 120, "a" * 199, "😀", " ", "\n", "\r\n", "\t", "\u2028", "\x00", "/../", "$&", "答复: "],
    *[" retries=9 ", " proc=1 ", " report_to=host "],
    *["\n- status: OK\n", "\n- status: ERR\n", "\n## ", "\nWORKER_W2_DONE "],
]
_NEAR_THE_CUT = ["a" * 199 + "😀😀", "账" * 200, "😀" * 201]


def text(draw: Draw) -> str:
    return draw.pick(_NEAR_THE_CUT) if draw.chance(0.3) else draw.text(_PIECES, 1, 3)


def liveness(process: Process) -> Liveness:
    return "alive" if process.pid == ALIVE else "unknown" if process.pid == UNKNOWN else "dead"


class EngineModel(Model):
    """`ids` has the port's id, or the variable that holds it, for each of the oracle's session ids. Mail is not sent to
    a session that is `free`, since ports may differ on what has become of it.
    """

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.oracle = Oracle()
        self.ids = {"host": "host"}
        self.free: set[str] = set()
        self.logged: list[str] = []
        self.do(ScriptCalls(op=TURN, then="hold", times=None))

    def open(self, pid: int | None = None, **settings: Any) -> None:
        self.settings = m.Open(
            path=PATH, dir=variable("dir"), pid=pid or variable("pid"), now=self.oracle.now, **settings
        )
        self.oracle.start(pid or CONSTANTS["pid"], self.settings.mailbox_cap)
        self.oracle.workers.has_agent, self.oracle.workers.holds_outcomes = (
            self.settings.agent,
            self.settings.hold_outcomes,
        )
        self.oracle.engine.adopt(self.oracle.table, liveness)
        self.ask(self.settings)

    def new_id(self, session_id: str) -> Any:
        """Notes that the port's id for a session will be saved under the oracle's, and gives a pattern for it."""
        pattern = {"$not": {"$any": [None, *self.ids.values()]}} if len(self.ids) > 1 else "session-0"
        self.ids[session_id] = variable(session_id)
        return pattern

    def spawn_worker(self, task: arguments.Spawn) -> Row | None:
        oracle, given = self.oracle, {name: getattr(task, name) for name in task.__struct_fields__}
        given["report_to"] = self.ids.get(task.report_to or "")
        try:
            session, save = oracle.engine.spawn(task, oracle.now)
            [result] = oracle.save(save)
        except Refusal as refusal:
            result = refusal
        if isinstance(result, Refusal):
            rule = "ENG-11" if oracle.table.find(task.wid) or oracle.is_locked else "ENG-52"
            self.do(Spawn(input=given, expect={"ok": False, "step": tools.failure(result)["step"]}), rule)
            return None
        expect = {"ok": True, "sessionId": self.new_id(session.id)}
        self.do(Spawn(input=given, save=session.id, expect=expect), "ENG-43" if self.table else "ENG-1")
        oracle.settle()
        return result

    def send_to(self, target: str, content: str, rule: str) -> None:
        expect: dict[str, Any]
        try:
            expect = {"ok": True, "target": self.ids[self.oracle.engine.send(target, content, "").id]}
        except Refusal as refusal:
            expect = {"step": tools.failure(refusal)["step"]}
            if isinstance(refusal, Ambiguous):
                expect["candidates"] = [{"id": self.ids[each.id]} for each in refusal.candidates]
        rule = "ENG-7" if expect.get("step") == "deliver" else rule
        self.do(Send(target=self.ids.get(target, target), content=content, expect=expect), rule)
        self.oracle.settle()

    def end_turn_of(self, session_id: str, outcome: Outcome) -> None:
        result = {"reply": outcome.reply} if outcome.error is None else None
        self.do(Release(op=TURN, when={"session": self.ids[session_id]}, result=result, error=outcome.error))
        self.oracle.turns.pop(session_id).then(outcome, self.oracle.now)
        self.oracle.settle()

    def observe(self, rule: str, is_promised: bool = True, answer: str = "") -> None:
        """Compares receipts, rows and turns. A receipt that is not promised may be left out."""
        oracle = self.oracle
        oracle.settle()
        while oracle.cancelled:  # the turn throws, so the outcome is the same whether or not the port lets it end
            self.do(Release(op=TURN, when={"session": self.ids[oracle.cancelled.pop()]}, error="Interrupted."))
        receipts = [each for each in oracle.mail.poll("host") if each.is_receipt]
        told = [{"$regex": f"WORKER_{receipt.sender}_[^\n]*{answer}"} for receipt in receipts]
        if told:
            self.do(Settle())
            self.check_rows(rule)
        expect = {"$unordered": told} if is_promised or not told else {"$each": {"$any": told}}
        self.do(CheckReceipts(expect=expect), "ENG-24" if told else "ENG-25")
        if not told:
            self.check_rows(rule)
        self.check_turns(rule)

    def check_rows(self, rule: str, only: str | None = None, features: tuple[str, ...] = ()) -> None:
        rows = {}
        for row in self.oracle.table.rows_of(only) if only else self.oracle.table.rows:
            tokens = {"retries": row.get("retries") or {"$any": [None, "0"]}, "claimed": row.get("claimed")}
            rows[row.wid] = {"status": str(row.status), "tokens": tokens}
        self.do(CheckTable(rows=rows, lines=None if only else len(rows)), rule, features)

    def check_turns(self, rule: str) -> None:
        """A port words its hint as it likes, and may leave it out of a retry."""
        calls, briefed = [], set()
        for turn in self.oracle.begun:
            said = turn.text.removesuffix(f"\n\n{HINT}")
            is_hinted = said != turn.text and turn.session.wid not in briefed
            briefed.add(turn.session.wid)
            pattern = {"$all": [{"$contains": [said]}, {"$not": said}]} if is_hinted else {"$contains": [said]}
            calls.append({"session": self.ids[turn.session.id], "text": said if said.startswith("Also") else pattern})
        self.do(CheckCalls(expect={"$unordered": calls}), rule)

    # Actions

    def spawn(self, draw: Draw) -> None:
        wid = draw.pick(["W1", "W10", "W2", "W3", "job_7"])
        brief, title = "Go" + draw.pick(" \n") + text(draw.part()) + ".", text(draw.part()) if draw.chance() else None
        recipient = None if self.has("verdict-without-recipient") and draw.chance(0.15) else "host"
        task = arguments.Spawn(wid, brief, title, recipient, draw.pick([None, "/srv/my books"]), None, "m-2", "high")
        if (row := self.spawn_worker(task)) and not self.oracle.is_locked:
            tokens: dict[str, Any] = {key: row.get(key) for key in ("driven", "model", "effort")}
            tokens["sess"] = self.ids[row.tokens["sess"]]
            if title is None and brief.startswith("Go\n"):  # a short, plain line is the name, whatever a port does
                tokens["title"] = row.get("title")
            self.do(CheckTable(rows={wid: {"tokens": tokens}}), "ENG-10")
            self.do(CheckTable(rows={wid: {"tokens": {"ws": row.get("ws")}}}), "ENG-12")
            if row.get("state"):
                self.do(CheckTable(rows={wid: {"tokens": {"state": row.get("state")}}}), "ENG-17")
            self.check_turns("ENG-12")

    def send(self, draw: Draw) -> None:
        self.send_to(draw.pick(self.targets()), f"Also {text(draw)}.", "ENG-13")
        self.check_turns("ENG-18")

    def targets(self) -> list[str]:
        return [session_id for session_id in self.ids if session_id != "host" and session_id not in self.free]

    def end_turn(self, draw: Draw) -> None:
        oracle = self.oracle
        turn = draw.pick(list(oracle.turns.values()))
        wid, said, throws = turn.session.wid or "", text(draw.part()), draw.chance()
        before = oracle.table.find(wid)
        self.end_turn_of(turn.session.id, Outcome(error=f"No {said}") if throws else Outcome(said))
        row = oracle.table.find(wid)
        if row is None or row == before:
            return self.observe("ENG-51" if wid.lower() in oracle.workers.attempts else "ENG-18")
        is_plain = not throws and re.fullmatch(r"[\w😀]+", said)
        self.observe("ENG-19", answer=f" 答复: {said[:200]}…?" if is_plain else "")
        reason = row.get("fail") and {"$regex": ".*No.*" if throws else "receipt-not-written:.*"}
        self.do(AskStatus(wid=wid, expect={"worker": {"fail": reason}}), "ENG-19")
        is_alone = oracle.files is not None and not any(name.startswith(wid) for name in oracle.files)
        if is_alone and (row.get("report_to") or self.has("kept-answers")):
            header = "((?!## |- status:)[^\n]*\n)*- status: " + ("ERR.*" if throws else "OK.*")
            self.do(CheckReport(wid=wid, expect={"$regex": header}), "ENG-23" if row.get("report_to") else "ENG-50")
        return None

    def count(self, _: Draw | None = None) -> None:
        output = tools.all_workers(self.oracle.engine, self.oracle.table)
        own = [{"wid": worker["wid"], "status": worker["status"]} for worker in output["workers"]]
        self.do(AskStatus(expect={"total": output["total"], "workers": own}), "ENG-14")

    def next_round(self) -> rounds.Round:
        grace_ms, most = self.settings.grace_ms, self.settings.max_retries
        return rounds.Round(
            self.oracle.engine, grace_ms or rounds.GRACE_MS, rounds.MAX_RETRIES if most is None else most
        )

    def release(self) -> None:
        oracle = self.oracle
        self.ask(m.Release())
        oracle.engine.stop_drivers(oracle.now)
        oracle.engine.stop_holding(oracle.now)
        oracle.settle()
        oracle.save(oracle.engine.fail_running(oracle.table, oracle.now))
        oracle.mail.release()
