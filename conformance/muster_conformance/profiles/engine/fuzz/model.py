"""The actions that the models of an engine share. Each is done to the oracle and to the port, and the two are compared.

The oracle says what must follow. All that is said here is where a port is free to differ from it.
"""

import re
from collections.abc import Iterable
from typing import Any

from muster.core.engine import arguments, tools
from muster.core.engine.deliverables import reports_by_wid
from muster.core.engine.effects import Outcome
from muster.core.engine.receipts import HINT
from muster.core.engine.sessions import Ambiguous
from muster.core.refusal import Refusal
from muster.core.registry.row import Row
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import PATH, Model, Setting, variable
from muster_conformance.profiles.engine import messages as m
from muster_conformance.profiles.engine.fuzz.oracle import Oracle
from muster_conformance.profiles.engine.steps import AskStatus, CheckReceipts, CheckReport, Send, Spawn
from muster_conformance.profiles.registry.steps import CheckTable
from muster_conformance.scenes.variables import CONSTANTS
from muster_conformance.steps.callbacks import CheckCalls, Release, ScriptCalls
from muster_conformance.steps.requests import Settle

TURN = "engine.turn"

_PIECES = [
    *["twelve", "账" * 120, "a" * 199, "😀", " ", "\n", "\r\n", "\t", "\u2028", "\x00", "/../", "$&", "答复: "],
    *[" retries=9 ", " proc=1 ", " report_to=host "],
    *["\n- status: OK\n", "\n- status: ERR\n", "\n## ", "\nWORKER_W2_DONE "],
]
_NEAR_THE_CUT = ["a" * 199 + "😀😀", "账" * 200, "😀" * 201]


def text(draw: Draw) -> str:
    return draw.pick(_NEAR_THE_CUT) if draw.chance(0.3) else draw.text(_PIECES, 1, 3)


class EngineModel(Model):
    """`ids` has the port's id, or the variable that holds it, for each of the oracle's session ids. Mail is not sent to
    a session that is `free`, since ports may differ on what has become of it. Only an example that `is_strict` checks
    SHOULDs, so that the others go on past one that is broken.
    """

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.oracle = Oracle()
        self.ids = {"host": "host"}
        self.free: set[str] = set()
        self.logged: list[str] = []
        self.do(ScriptCalls(op=TURN, then="hold", times=None))

    def open(self, draw: Draw, pid: int | None = None, **settings: Any) -> None:
        self.is_strict = draw.chance()
        opening = m.Open(path=PATH, dir=variable("dir"), pid=pid or variable("pid"), now=self.oracle.now, **settings)
        self.oracle.open(opening, pid or CONSTANTS["pid"])
        self.ask(opening)

    def advice(self, requirement: str) -> list[str]:
        """Gives the features of a step that checks this SHOULD, if the example is one that does."""
        return [requirement] if self.is_strict else []

    def new_id(self, session_id: str) -> Any:
        """Notes that the port's id for a session will be saved under the oracle's, and gives a pattern for it."""
        taken = [*self.ids.values()]
        if self.is_strict:  # ENG-58
            numbers = [int(each.removeprefix("session-")) for each in taken if each.startswith("session-")]
            taken += [f"session-{lower}" for lower in range(max(numbers, default=0))]
        self.ids[session_id] = variable(session_id)
        return "session-0" if self.is_strict and taken == ["host"] else {"$not": {"$any": [None, *taken]}}

    def in_order(self, items: list[Any]) -> Any:
        return items if self.is_strict else {"$unordered": items}  # ENG-59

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
        expect, rule = {"ok": True, "sessionId": self.new_id(session.id)}, "ENG-43" if self.table else "ENG-1"
        self.do(Spawn(input=given, save=session.id, expect=expect), rule, self.advice("ENG-58"))
        oracle.settle()
        return result

    def send_to(self, target: str, content: str, rule: str) -> None:
        expect: dict[str, Any]
        try:
            expect = {"ok": True, "target": self.ids[self.oracle.engine.send(target, content, "").id]}
        except Refusal as refusal:
            expect = {"step": tools.failure(refusal)["step"]}
            if isinstance(refusal, Ambiguous):
                expect["candidates"] = self.in_order([{"id": self.ids[each.id]} for each in refusal.candidates])
        rule = "ENG-7" if expect.get("step") == "deliver" else rule
        features = self.advice("ENG-59") if "candidates" in expect else []
        self.do(Send(target=self.ids.get(target, target), content=content, expect=expect), rule, features)
        self.oracle.settle()

    def end_turn_of(self, session_id: str, outcome: Outcome) -> None:
        result = {"reply": outcome.reply} if outcome.error is None else None
        self.do(Release(op=TURN, when={"session": self.ids[session_id]}, result=result, error=outcome.error))
        self.oracle.turns.pop(session_id).then(outcome, self.oracle.now)
        self.oracle.settle()

    def observe(self, rule: str, is_promised: bool = True, ending: str = "") -> None:
        """Compares receipts, rows and turns. A receipt that is not promised may be left out."""
        oracle = self.oracle
        oracle.settle()
        while oracle.cancelled:  # the turn throws, so the outcome is the same whether or not the port lets it end
            self.do(Release(op=TURN, when={"session": self.ids[oracle.cancelled.pop()]}, error="Interrupted."))
        receipts = [each for each in oracle.mail.poll("host") if each.is_receipt]
        told = [{"$regex": f"WORKER_{receipt.sender}_[^\n]*{ending}"} for receipt in receipts]
        expect = {"$unordered": told} if is_promised or not told else {"$each": {"$any": told}}
        self.do(Settle())
        self.check_rows(rule)
        self.do(CheckReceipts(expect=expect), "ENG-24" if told else "ENG-25", self.advice("ENG-63") if ending else ())
        self.check_turns(rule)

    def check_rows(self, rule: str, only: str | None = None, features: Iterable[str] = ()) -> None:
        rows = {}
        for row in self.oracle.table.rows_of(only) if only else self.oracle.table.rows:
            tokens = {"retries": row.get("retries") or {"$any": [None, "0"]}}
            rows[row.wid] = {"status": str(row.status), "tokens": tokens}
        self.do(CheckTable(rows=rows, lines=None if only else len(rows)), rule, features)

    def check_turns(self, rule: str) -> None:
        calls = []
        for turn in self.oracle.begun:
            said = turn.text.removesuffix(f"\n\n{HINT}")  # a port words its hint as it likes
            pattern = said if said.startswith("Also") else {"$contains": [said]}
            calls.append({"session": self.ids[turn.session.id], "text": pattern})
        self.do(CheckCalls(expect={"$unordered": calls}), rule)

    # Actions

    def spawn(self, draw: Draw) -> None:
        wid = draw.pick(["W1", "W10", "W2", "W3", "job_7"])
        brief, title = "Go" + draw.pick(" \n") + text(draw.part()) + ".", text(draw.part()) if draw.chance() else None
        recipient = None if self.has("verdict-without-recipient") and draw.chance(0.15) else "host"
        task = arguments.Spawn(wid, brief, title, recipient, draw.pick([None, "/srv/my books"]), None, "m-2", "high")
        if reports_by_wid(self.oracle.files or {}, [wid]) and not self.oracle.table.find(wid):
            return  # a port may take that file for the report of a row that has vanished (ENG-65)
        if row := self.spawn_worker(task):
            keys = {"ENG-10": ["driven", "model", "effort"], "ENG-12": ["ws"]}
            if self.is_strict and row.get("state"):
                keys["ENG-67"] = ["state"]
            if self.is_strict and title is None and brief.startswith("Go\n"):
                keys["ENG-60"] = ["title"]  # a short, plain line is the name, whatever else a port does with one
            for rule, names in keys.items():
                tokens = {"sess": self.ids[row.tokens["sess"]], **{name: row.get(name) for name in names}}
                self.do(CheckTable(rows={wid: {"tokens": tokens}}), rule)
            self.check_turns("ENG-17")
            if self.is_strict and recipient and row.get("state"):
                self.do(CheckCalls(expect={"$each": {"$not": {"session": tokens["sess"], "text": brief}}}), "ENG-62")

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
            self.observe("ENG-51" if wid.lower() in oracle.workers.attempts else "ENG-18")
            return
        self.observe("ENG-19", ending="" if throws else self._ending(said))
        reason = ".*No.*" if throws else "receipt-not-written:.*" if self.is_strict else ".+"
        expect = {"worker": {"fail": row.get("fail") and {"$regex": reason}}}
        self.do(AskStatus(wid=wid, expect=expect), "ENG-19", () if throws else self.advice("ENG-61"))
        is_alone = oracle.files is not None and not any(name.startswith(wid) for name in oracle.files)
        if is_alone and row.get("report_to"):
            header = "((?!## |- status:)[^\n]*\n)*- status: " + ("ERR.*" if throws else "OK.*")
            self.do(CheckReport(wid=wid, expect={"$regex": header}), "ENG-23")
        if is_alone and not throws and self.has("kept-answers"):
            self.do(CheckReport(wid=wid, expect={"$contains": [said]}), "ENG-50")

    def _ending(self, answer: str) -> str:
        """Gives a pattern for the end of the receipt, if the answer is one that no port has reason to tidy."""
        if re.fullmatch(r"[\w😀]+", answer):
            return f" 答复: {answer[:200]}…?" if self.is_strict else f" 答复: {answer[0]}.*"
        return "(?<!答复:)(?<!答复: )" if self.is_strict and not answer.strip(" \t\r\n") else ""

    def count(self, _: Draw | None = None) -> None:
        output = tools.all_workers(self.oracle.engine, self.oracle.table)
        own = [{"wid": worker["wid"], "status": worker["status"]} for worker in output["workers"]]
        expect = {"total": output["total"], "workers": self.in_order(own)}
        self.do(AskStatus(expect=expect), "ENG-14", self.advice("ENG-59"))

    def release(self) -> None:
        oracle = self.oracle
        self.ask(m.Release())
        oracle.engine.stop_drivers(oracle.now)
        oracle.engine.stop_holding(oracle.now)
        oracle.settle()
        oracle.save(oracle.engine.fail_running(oracle.table, oracle.now))
        oracle.mail.release()
