"""What an engine promises: by its tools' results, by a shutdown, and by each brief turn that ends.

Receipts can be seen only when their recipient takes its mail, so those to the host are judged at each `engine.poll`.
"""

import re
import time
from collections import Counter, defaultdict
from typing import Any

from muster.core.edits import is_terminal
from muster.core.invariants import promises
from muster.core.invariants.changes import Change
from muster.core.invariants.promises import TERMINAL, Acknowledgement, Receipt
from muster.core.registry.ownership import Process, is_own, own_rows
from muster.core.registry.row import Row, Status
from muster_conformance.adapters.adapter import Adapter
from muster_conformance.adapters.protocol import Call
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.witness import Exchange, Witness

RECEIPT = re.compile(r"WORKER_(?P<wid>.+?)_(?P<word>DONE|FAILED|STOPPED)(?: .*)?", re.DOTALL)
_CLOSING = "engine.shutdown", "engine.release"
_ROUNDS = "engine.tick", "engine.recover"


class _Engine:
    """One engine that has the case's table. A worker is `ending` from the end of its brief turn until the engine has
    settled. Then it has to have its verdict, and its receipt is `due`.
    """

    def __init__(self, opening: dict[str, Any], pid: int, holds_outcomes: bool) -> None:
        self.host: str = opening["host"]
        self.me = Process(pid)
        self.holds_outcomes = holds_outcomes
        self.briefs: dict[str, str] = {}
        self.wids: dict[str, str] = {}  # by session
        self.turns: defaultdict[str, list[Call]] = defaultdict(list)  # by session
        self.answered: set[int] = set()
        self.ending: dict[str, float] = {}  # since when
        self.due: dict[str, Row] = {}
        self.called_off: set[str] = set()
        self.receipts_of_unsaved: list[Receipt] = []
        self.round: Exchange | None = None
        self.closing: Exchange | None = None

    def call_off(self, *wids: str) -> None:
        """These workers' verdicts may now come in another way, and with no receipt."""
        self.called_off.update(wids)
        for wid in wids:
            self.ending.pop(wid, None)
            self.due.pop(wid, None)


class ProfileWitness(Witness):
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._observer = scene.observer
        self._engines: dict[Adapter, _Engine] = {}
        self._mailed: set[str] = set()
        self._starts: defaultdict[str, list[str]] = defaultdict(list)
        self._copies = Counter[str]()
        self._asked_for: set[str] = set()
        self._unreliable: set[str] = set()  # the wids whose rows have been edited, or were spawned unsaved
        self._edited: set[str] = set()

    def sent(self, exchange: Exchange) -> None:
        op, args, engine = exchange.op, exchange.args, self._engines.get(exchange.adapter)
        if op == "engine.open":
            self._open(exchange)
        if op in _ROUNDS + _CLOSING:  # two engines may each take the other's rows for their own, or for a dead owner's
            for other in self._engines.values():
                other.call_off(*(other.briefs if other is not engine else ()))
        if engine is None:
            return
        match op:
            case "engine.tool":
                self._tool_called(engine, args["name"], args["input"])
            case "engine.stop_driver" | "engine.release_session" | "engine.purge" if args["session"] == engine.host:
                engine.call_off(*engine.briefs, *engine.ending, *engine.due)
            case "engine.stop_driver" | "engine.release_session":
                engine.call_off(engine.wids.get(args["session"], ""))
            case "engine.tick" | "engine.recover":
                engine.round = exchange
            case "engine.shutdown" | "engine.release":
                engine.call_off(*engine.briefs, *engine.ending, *engine.due)
                engine.closing = engine.closing or exchange

    def _open(self, exchange: Exchange) -> None:
        args, declares = exchange.args, self._scene.port.declares
        self._engines.pop(exchange.adapter, None)
        if args["path"] == self._observer.file.path:
            pid = args["pid"] if declares("pid") else exchange.adapter.greeting.pid
            self._engines[exchange.adapter] = _Engine(args, pid, args["hold_outcomes"] and declares("kept-answers"))
        is_timed = args["lock_timeout_ms"] is not None and declares("lock-timeout")
        self._observer.lock_timeout = args["lock_timeout_ms"] / 1000 if is_timed else None

    def _tool_called(self, engine: _Engine, name: str, given: dict[str, Any]) -> None:
        if name == "session_send_message":
            self._mailed.add(str(given.get("content")).strip())
        elif name == "stop_worker":
            engine.call_off(str(given.get("wid")).strip())
        elif name == "spawn_worker":
            self._asked_for.add(str(given.get("wid")).strip())

    def succeeded(self, exchange: Exchange, result: dict[str, Any]) -> None:
        if (engine := self._engines.get(exchange.adapter)) is None:
            return
        match exchange.op:
            case "engine.tool" if result["output"].get("ok") is True:
                self._tool_succeeded(engine, exchange, result["output"])
            case "engine.poll" | "engine.recv":
                for message in result.get("messages") or filter(None, [result.get("message")]):
                    self._take_mail(engine, message["content"])
                if exchange.op == "engine.poll" and exchange.args["session"] == engine.host and exchange.is_alone:
                    self._judge_due(engine)
            case "settle":
                self._settled(engine, exchange)
            case "engine.recover":
                self._verdicts_acknowledged(exchange, result["audited"])
        if exchange is engine.closing:
            self._closed(engine, exchange)

    # INV-7

    def _tool_succeeded(self, engine: _Engine, exchange: Exchange, output: dict[str, Any]) -> None:
        name, wid, session = exchange.args["name"], output.get("wid"), output.get("sessionId")
        if name == "stop_worker" and isinstance(wid, str):
            self._verdicts_acknowledged(exchange, [wid])
        if name != "spawn_worker" or not (isinstance(wid, str) and isinstance(session, str)):
            return
        if output.get("registry"):  # ENG-40: it says that the row is not saved
            self._unreliable.add(wid)
        elif wid not in self._edited:
            self._observer.acknowledge(exchange, Acknowledgement(name, wid))
        engine.briefs[wid] = str(exchange.args["input"].get("brief")).strip()
        self._join(engine, session, wid)

    def _verdicts_acknowledged(self, exchange: Exchange, wids: list[str]) -> None:
        if not self._observer.may_be_unsaved(exchange.sent_at):
            request = exchange.args.get("name", exchange.op)
            for wid in wids:
                if wid not in self._unreliable:
                    self._observer.acknowledge(exchange, Acknowledgement(request, wid, TERMINAL))

    def _closed(self, engine: _Engine, exchange: Exchange) -> None:
        """ENG-22: no own row is RUNNING. ENG-40: every change that was kept has been tried once more."""
        table, observer = exchange.table, self._observer
        running = [row for row in own_rows(table, engine.me) if row.status == Status.RUNNING]
        ours = [row.wid for row in running if row.get("host") in (None, engine.host) and not row.get("claimed")]
        self._verdicts_acknowledged(exchange, [wid for wid in ours if wid not in table.repeated_wids])
        if not (observer.may_be_unsaved(exchange.sent_at) or observer.other_processes):
            for receipt in engine.receipts_of_unsaved:
                row = observer.table.find(receipt.wid)
                # ENG-40: where the spawn was not saved and another process has the wid, that process's row stays.
                is_anothers = receipt.wid in self._unreliable and row and not is_own(row, engine.me)
                if not (receipt.wid in self._edited or is_anothers):
                    observer.report(promises.untrue_receipt(receipt, row))

    # INV-4

    def called(self, adapter: Adapter, call: Call) -> None:
        if call.op == "engine.turn" and (engine := self._engines.get(adapter)):
            engine.turns[call.args["session"]].append(call)
            self._note_start(engine, call)

    def _join(self, engine: _Engine, session: str, wid: str) -> None:
        """Learns whose a session is. Its brief turn may have begun, or even ended, before that."""
        if session not in engine.wids:
            engine.wids[session] = wid
            for call in engine.turns[session]:
                self._note_start(engine, call)
                self._note_end(engine, call)

    def _wid_started_by(self, engine: _Engine, call: Call) -> str | None:
        wid, text = engine.wids.get(call.args["session"], ""), call.args["text"].strip()
        brief = engine.briefs.get(wid)
        return wid if brief and text.startswith(brief) and text not in self._mailed else None

    def _note_start(self, engine: _Engine, call: Call) -> None:
        if (wid := self._wid_started_by(engine, call)) and wid not in self._unreliable:
            starts = self._starts[wid]
            starts.append(call.args["session"])
            if len(starts) > 1:
                self._observer.report(promises.repeated_start(wid, starts, self._observer.table.find(wid)))

    # INV-5, INV-6 and INV-9

    def answered(self, adapter: Adapter, call: Call, outcome: dict[str, Any], is_usual: bool) -> None:
        if call.op == "engine.turn" and (engine := self._engines.get(adapter)):
            engine.answered.add(call.call)
            self._note_end(engine, call)

    def _note_end(self, engine: _Engine, call: Call) -> None:
        wid = self._wid_started_by(engine, call)
        if wid and call.call in engine.answered and wid not in engine.called_off:
            engine.ending[wid] = time.monotonic()

    def changed(self, change: Change) -> None:
        wid, before, after, _ = change
        for engine in self._engines.values() if after else ():
            if wid in engine.briefs and after and (session := after.get("sess")):
                self._join(engine, session, wid)  # a retry
            is_in_round = engine.round is not None and engine.round.reply is None and engine.round.is_alone
            is_verdict = before and after and not is_terminal(before.status) and is_terminal(after.status)
            if (
                is_in_round
                and is_verdict
                and wid not in engine.called_off
                and self._scene.port.declares("late-receipts")
            ):
                engine.ending.setdefault(wid, time.monotonic())  # ENG-26

    def _settled(self, engine: _Engine, settle: Exchange) -> None:
        observer, may_wait = self._observer, engine.holds_outcomes or self._observer.may_be_unsaved()
        wids = [wid for wid, ended_at in engine.ending.items() if ended_at <= settle.sent_at]
        # A verdict that may wait is given on a timer, and so its receipt is certain only after one more `settle`.
        table = settle.table if may_wait else observer.table
        for row in filter(None, [table.find(wid) for wid in wids if wid not in self._edited]):
            if not is_terminal(row.status) and may_wait:
                continue
            del engine.ending[row.wid]
            if row.get("report_to") or self._scene.port.declares("verdict-without-recipient"):
                observer.report(promises.missing_verdict(settle.table.find(row.wid), row))
            if row.status in (Status.DONE, Status.FAILED) and row.get("report_to") == engine.host:
                engine.due[row.wid] = row

    def _take_mail(self, engine: _Engine, content: str) -> None:
        found, observer = RECEIPT.fullmatch(content), self._observer
        if not found or content.strip() in self._mailed:
            return
        receipt = Receipt(wid := found["wid"], found["word"])
        self._copies[wid] += 1
        if wid in self._edited:
            return
        row = observer.table.find(wid)
        if observer.may_be_unsaved():  # ENG-40: the receipt goes all the same, and another process may send one too
            engine.receipts_of_unsaved.append(receipt)
            others = observer.other_processes
        else:
            observer.report(promises.untrue_receipt(receipt, row))
            others = 0
        observer.report(promises.repeated_receipt(wid, self._copies[wid], others, row))

    def _judge_due(self, engine: _Engine) -> None:
        for wid, verdict in engine.due.items():
            if not self._copies[wid] and wid not in self._edited:
                self._observer.report(promises.missing_receipt(verdict, self._observer.table.find(wid)))
        engine.due.clear()

    def edited(self, change: Change) -> None:
        if change.before or change.twins or change.wid in self._asked_for:
            self._edited.add(change.wid)
            self._unreliable.add(change.wid)

    def killed(self, adapter: Adapter) -> None:
        self._engines.pop(adapter, None)

    def _running(self) -> list[tuple[str, _Engine]]:
        engines = [(self._scene.port.name_of(adapter), engine) for adapter, engine in self._engines.items()]
        return [(name, engine) for name, engine in engines if name and not engine.closing]

    def at_rest(self) -> None:
        for name, engine in self._running():
            self._scene.port.settle()
            self._scene.port.request("engine.poll", {"session": engine.host}, name)

    def wind_down(self) -> None:
        """The held turns have been answered. A round tries what is held, and a shutdown saves what is unsaved."""
        for name, engine in self._running():
            if engine.holds_outcomes:
                self._scene.port.request("engine.tick", on=name)
                self._scene.port.settle()
        self.at_rest()
        for name, _ in self._running():
            self._scene.port.request("engine.shutdown", on=name)
