"""A model of an engine and its workers.

Every turn is held until an action ends it. Where the chapter grants a freedom, the action is arranged so that all
permitted behaviours lead to the same state.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from muster.core.decisions import Rule
from muster.core.engine.deliverables import Delivery, read_report, reports_by_wid, weigh
from muster.core.engine.verdicts import age_of, judge, retry_of
from muster.core.registry.row import Row, Status
from muster.core.registry.stamps import format_stamp
from muster_conformance.fuzz.drafts import NOW, Draft
from muster_conformance.fuzz.targets import Setting
from muster_conformance.scenes.templates import literal

GRACE_MS = 60_000
# What may follow a wid in the name of a file among the results.
ENDINGS = ["-x.md", "-y.md", ".md", "0-x.md", "-a-x.md", "-x.md.tmp"]
STATUS_AFTER = {"finish": Status.DONE, "fail": Status.FAILED}


@dataclass
class Worker:
    """`session` is a template for its session's id. `turns` has the text of the turn in progress, then its mail."""

    wid: str
    session: str
    started: int
    status: Status = Status.RUNNING
    owner: str = "own"
    retries: int = 0
    brief: str | None = None
    has_recipient: bool = True
    has_driver: bool = False
    is_addressable: bool | None = True
    turns: list[str] = field(default_factory=list)


class Model(Draft):
    def __init__(self, setting: Setting, earlier: list[Worker], max_retries: int) -> None:
        super().__init__()
        self.table = "".join(map(_line, earlier))
        self._has = setting.has
        self._workers = {worker.wid: worker for worker in earlier}
        self._max_retries = max_retries
        self._now = NOW
        self._files: dict[str, str] = {}
        self._is_folder_broken = False
        self._calls: list[dict[str, Any]] = []
        self.do("script", op="engine.turn", then="hold", times=None)

    def open(self, has_agent: bool, recovers: bool) -> None:
        self._has_agent = has_agent
        settings = {"agent": has_agent, "grace_ms": GRACE_MS, "max_retries": self._max_retries, "now": self._now}
        patience = {"lock_timeout_ms": 0} if self._has("lock-timeout") else {}
        self.do("remember")
        self.do("engine.open", args={"pid": 9_100_000 + len(self.checks), **settings, **patience})
        self.do("unchanged", "ENG-42")
        abandoned = [w for w in self._running("dead") if recovers and not self._is_folder_broken]
        expect = {"audited": {"$unordered": [worker.wid for worker in abandoned]}}
        self.do("engine.recover", "ENG-47", args={"switch": "1" if recovers else "0"}, expect=expect)
        for worker in abandoned:
            worker.status = STATUS_AFTER[judge("dead", "absent", self._found(worker), "young", "no-brief", True).then]
            worker.owner = "own"
        self._observe("ENG-47" if recovers else "ENG-45", abandoned, self._has("late-receipts"))

    def restart(self, is_orderly: bool, has_agent: bool, recovers: bool) -> None:
        if is_orderly:
            self.release()
        self.do("start")
        for worker in self._workers.values():
            worker.owner = "other" if worker.owner == "other" else "dead"
            worker.brief, worker.has_driver, worker.turns = None, False, []
            worker.is_addressable = None if worker.owner == "other" else True
        self.open(has_agent, recovers)

    def release(self) -> None:
        self.do("engine.release")
        for worker in self._running("own"):
            worker.status = Status.FAILED
        self._check_rows("ENG-22")
        self.do("engine.status", "ENG-15", expect={"ok": False, "step": "registry"})

    def break_folder(self) -> None:
        self.do("remove", path="results")
        self.do("write", files={"results": "Not a folder."})
        self._files, self._is_folder_broken = {}, True

    def miscall(self, argument: str, value: Any) -> None:
        given = {"wid": "unused", "brief": "Go.", argument: value}
        rule = "ENG-8" if argument in ("wid", "brief") else "ENG-9"
        self.do("engine.spawn", rule, input=given, expect={"ok": False, "step": "validate"})

    def attach(self) -> None:
        if not self._has_agent:
            self._has_agent = True
            self.do("engine.attach")

    def wait(self, milliseconds: int) -> None:
        self._now += milliseconds
        self.do("engine.clock", args={"now": self._now})

    def tick_after(self, milliseconds: int) -> None:
        self.wait(milliseconds)
        self.tick()

    def spawn(self, wid: str, brief: str, title: str | None, has_recipient: bool) -> None:
        if wid in self._workers:
            self.do("engine.spawn", "ENG-11", wid=wid, expect={"ok": False, "step": "validate"})
            return self._observe("ENG-11")
        has_recipient |= not self._has("verdict-without-recipient")
        # A first line that is short and plain is the short name, whatever else a port does with one.
        is_named_by_line = title is None and brief.startswith("\n")
        brief, name = literal(f"Go{brief}."), f"session{len(self.checks)}"
        given = {"brief": brief, "title": title and literal(title), "report_to": "host" if has_recipient else None}
        given |= {"model": "m-2", "reasoning_effort": "high"}
        expect = {"ok": True, "sessionId": self._unused_id()}
        self.do("engine.spawn", "ENG-1", wid=wid, input=given, save=name, expect=expect)
        driven = "yes" if self._has_agent else "no"
        tokens = {"sess": f"${{{name}}}", "driven": driven, "model": "m-2", "effort": "high"}
        tokens |= {"title": "Go"} if is_named_by_line else {}
        self.do("registry.table", "ENG-10", rows={wid: {"tokens": tokens}})
        if self._has_agent:
            self.do("registry.table", "ENG-17", rows={wid: {"tokens": {"state": "in-turn"}}})
        worker = self._workers[wid] = Worker(wid, "", self._now, brief=brief, has_recipient=has_recipient)
        self._begin(worker, name)
        return self._observe("ENG-12")

    def end_turn(self, which: int, text: str, throws: bool, under_lock: bool) -> None:
        if not (worker := self._pick(which, [w for w in self._workers.values() if w.turns])):
            return
        is_verdict = worker.status == Status.RUNNING and worker.owner == "own"
        under_lock &= self._has("lock-file") and self._has("lock-timeout")
        if under_lock:
            self.do("lock.hold")
        outcome = {"error": literal(f"No {text}")} if throws else {"result": {"reply": literal(text)}}
        self.do("release", op="engine.turn", when={"session": worker.session}, **outcome)
        self.do("settle")
        worker.turns.pop(0)
        self._calls += [{"session": worker.session, "text": mail} for mail in worker.turns[:1]]
        if is_verdict:
            is_unreported = self._is_folder_broken and worker.has_recipient
            worker.status = Status.FAILED if throws or is_unreported else Status.DONE
        if under_lock:  # the next write has to save the verdict too
            self.do("lock.release")
            wid, name = f"next{len(self.checks)}", f"session{len(self.checks)}"
            self.do("engine.spawn", wid=wid, save=name)
            self._workers[wid] = Worker(wid, "", self._now, brief="Count the files.")
            self._begin(self._workers[wid], name)
        rule = "ENG-40" if under_lock else "ENG-19" if is_verdict else "ENG-18"
        answer = f" 答复: {re.escape(text[:200])}…?" if not throws and re.fullmatch(r"[\w😀]+", text) else ""
        self._observe(rule, [worker] * is_verdict, answer=answer)
        if is_verdict:
            fail = {"$contains": ["No"]} if throws else {"$regex": "receipt-not-written:.*"} if is_unreported else None
            self.do("engine.status", "ENG-19", wid=worker.wid, expect={"worker": {"fail": fail}})
        has_other_files = self._is_folder_broken or any(name.startswith(worker.wid) for name in self._files)
        if is_verdict and worker.has_recipient and not has_other_files:
            header = "((?!## |- status:)[^\n]*\n)*- status: " + ("ERR.*" if throws else "OK.*")
            self.do("engine.report", "ENG-23", wid=worker.wid, expect={"$regex": header})

    def send(self, which: int, text: str) -> None:
        if not (worker := self._pick(which, [w for w in self._workers.values() if w.is_addressable is not None])):
            return
        content = literal(f"Also {text}.")
        expect = {"ok": True, "target": worker.session} if worker.is_addressable else {"ok": False, "step": "resolve"}
        self.do("engine.send", "ENG-13", target=worker.session, content=content, expect=expect)
        if worker.has_driver:
            worker.turns.append(content)
            self._calls += [{"session": worker.session, "text": content}] * (len(worker.turns) == 1)
        self._observe("ENG-18")

    def interrupt(self, which: int, how: str) -> None:
        """The turn then throws, so the row is FAILED whether or not the port lets it end."""
        busy = [w for w in self._running("own") if w.turns and (how != "stop_worker" or len(w.turns) == 1)]
        if not (worker := self._pick(which, busy)) or (how == "stop_worker" and not self._has("stop-worker")):
            return
        if how == "stop_worker":
            self.do("engine.tool", "ENG-16", args={"name": how, "input": {"wid": worker.wid}})
            worker.status, worker.is_addressable = Status.STOPPED, None
        else:
            self.do(f"engine.{how}", args={"session": worker.session})
            worker.status, worker.is_addressable = Status.FAILED, how == "stop_driver"
        self.do("release", op="engine.turn", when={"session": worker.session}, error="Interrupted.")
        if how == "release_session":
            self.do("engine.pending", "ENG-21", args={"session": worker.session}, expect={"count": 0})
        worker.has_driver, worker.turns = False, []
        self._observe("ENG-16" if how == "stop_worker" else "ENG-21", [worker], is_promised=False)

    def disown(self) -> None:
        """Someone adds a second owner to the last row, in the middle of its only turn."""
        worker = next(reversed(self._workers.values()), None)
        if worker and worker.status == Status.RUNNING and len(worker.turns) == 1:
            self.do("engine.annotate", words="proc=1")
            self.do("release", op="engine.turn", when={"session": worker.session})
            worker.owner, worker.is_addressable, worker.has_driver, worker.turns = "other", None, False, []
            self._observe("ENG-39")

    def annotate(self) -> None:
        if self._workers:
            self.do("engine.annotate", words="checked by=hand")

    def deliver(self, which: int, ending: str, text: str) -> None:
        running = [w for w in self._workers.values() if w.status == Status.RUNNING]
        if (worker := self._pick(which, running)) and not self._is_folder_broken:
            self._files[worker.wid + ending] = text
            self.do("write", files={f"results/{worker.wid}{ending}": text})

    def tick(self) -> None:
        judged = [(worker, self._rule(worker)) for worker in self._running("own")]
        if any(rule.name == "no-agent" for _, rule in judged) and not self._has("wait-for-agent"):
            return
        self.do("engine.tick")
        self.do("settle")
        for worker, rule in judged:
            if rule.then in STATUS_AFTER:
                worker.status, worker.is_addressable = STATUS_AFTER[rule.then], False
            elif rule.then == "retry":
                worker.retries, worker.started, name = worker.retries + 1, self._now, f"session{len(self.checks)}"
                asking = {"name": "worker_status", "input": {"wid": worker.wid}}
                expect = {"output": {"worker": {"sess": self._unused_id()}}}
                self.do("engine.tool", "ENG-34", args=asking, expect=expect, save={name: "output.worker.sess"})
                self._begin(worker, name)
            self._check_rows(rule.requirement, [worker])
        self._observe("ENG-31", [w for w, rule in judged if rule.then in STATUS_AFTER], self._has("late-receipts"))

    def _rule(self, worker: Worker) -> Rule:
        age = age_of(Row.of(worker.wid, format_stamp(worker.started), worker.status, ""), self._now, GRACE_MS)
        retry = retry_of(worker.retries, self._max_retries, worker.brief is not None, self._has_agent)
        return judge("own", "running" if worker.has_driver else "ended", self._found(worker), age, retry, False)

    def _found(self, worker: Worker) -> Delivery:
        names = reports_by_wid(self._files, self._workers).get(worker.wid, [])
        reports = [read_report(name, self._files[name].encode()) for name in names]
        return "unknown" if self._is_folder_broken else weigh(reports).outcome

    def _begin(self, worker: Worker, variable: str) -> None:
        worker.session, worker.has_driver, worker.is_addressable = f"${{{variable}}}", self._has_agent, True
        if self._has_agent:
            worker.turns = ["the brief"]
            is_hinted = worker.has_recipient and not worker.retries
            text = {"$all": [{"$contains": [worker.brief]}] + [{"$not": worker.brief}] * is_hinted}
            self._calls.append({"session": worker.session, "text": text})

    def _unused_id(self) -> Any:
        return {"$not": {"$any": [None, *(worker.session for worker in self._workers.values())]}}

    def _observe(
        self, rule: str, closed: list[Worker] | None = None, is_promised: bool = True, answer: str = ""
    ) -> None:
        """Checks the invariants. `closed` have just had their verdicts, and only they may have receipts."""
        self.do("settle")
        self._check_rows(rule)
        self.do("calls", rule, expect={"$unordered": list(self._calls)})
        told = [{"$regex": literal(f"WORKER_{w.wid}_[^\n]*{answer}")} for w in closed or [] if w.has_recipient]
        expect = {"$unordered": told} if is_promised or not told else {"$each": {"$any": told}}
        self.do("engine.receipts", "ENG-24" if told else "ENG-25", expect=expect)
        own = [{"wid": w.wid, "status": str(w.status)} for w in self._workers.values() if w.owner == "own"]
        self.do("engine.status", "ENG-14", expect={"total": len(own), "workers": own})

    def _check_rows(self, rule: str, only: list[Worker] | None = None) -> None:
        rows = {}
        for worker in only or self._workers.values():
            retries = {"$any": [str(worker.retries)] + [None] * (not worker.retries)}
            rows[worker.wid] = {"status": str(worker.status), "tokens": {"retries": retries}}
        self.do("registry.table", rule, rows=rows, lines=len(self._workers))

    def _running(self, owner: str) -> list[Worker]:
        return [w for w in self._workers.values() if w.status == Status.RUNNING and w.owner == owner]

    def _pick(self, which: int, workers: list[Worker]) -> Worker | None:
        return workers[which % len(workers)] if workers else None


def _line(worker: Worker) -> str:
    whose = "proc=${other}" + " host=elsewhere" * (worker.owner == "other")
    extra = f"{whose} sess={worker.session} report_to=host retries={worker.retries}"
    return f"{worker.wid}\t{format_stamp(worker.started)}\t{worker.status}\t{extra}\n"
