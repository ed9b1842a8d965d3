"""Workers' lives. The model knows only which wids are taken, and the step `dispatcher.audit` asks the core the rest."""

import re
from typing import Any, Literal, Unpack

from muster.core.dispatcher.workers import Worker, first_row
from muster.core.legacy import INBOX
from muster.core.registry.ownership import Process
from muster_conformance.adapters.protocol import Message
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import NOW, PATH, Action, Handling, variable
from muster_conformance.profiles.dispatcher.fuzz.model import DispatcherModel
from muster_conformance.profiles.dispatcher.messages import BOSS, Advance, DeleteWorker, Patrol, SpawnWorker
from muster_conformance.profiles.dispatcher.steps.audit import FORGERY, SPAWN_CALLS, Audit
from muster_conformance.profiles.dispatcher.steps.workers import AddWorker, CheckPrompts, SetSession, State
from muster_conformance.profiles.lock.steps.files import Hold, Release
from muster_conformance.profiles.registry.messages import Move
from muster_conformance.profiles.registry.steps import CheckTable
from muster_conformance.scenes.templates import literal
from muster_conformance.steps.callbacks import CheckCalls, ScriptCalls
from muster_conformance.steps.conclusion import Conclude
from muster_conformance.steps.files import CheckFile, Remove, Write
from muster_conformance.steps.processes import Start
from muster_conformance.steps.requests import Settle

_WIDS = "W1", "W10", "W2", "W3", "W4", "job_7", "Xa", "Xb"
_AGES = 600_000, 600_000, 600_000, 599_000, 120_000, 119_000, -1000
_ENDED: list[State] = ["idle", "absent"]
_STATES: list[State] = [*_ENDED, "absent", "blank", "running"]
_PIECES = ["count", "账" * 90, "😀", " ", "\n", "\r\n", "\t", "\u2028", "/../", "$&", " proc=1 ", " autodel=1 ", "·"]
_FILES = {
    ("results/{}-x.md", "Done.\n"): 3,
    ("results/{}-y.md", "- status: ERR: no quota\n"): 1,
    ("results/{}.md", ""): 1,
    ("results/{}-x.md.tmp", "Done.\n"): 1,
    ("results/{}.receipt-ok", ""): 2,
    ("workspaces/{}/.retries", "1\n"): 1,
    ("workspaces/{}/.retries", "0"): 1,
    (INBOX, '{{"from": "{}"}}\n'): 1,
    (INBOX, '{{"from":"{0}","text":"WORKER_{0}_FAILED"}}\n'): 1,
    (INBOX, '{{"fwd":{{"from":"{}"}}}}\n'): 1,
}
# A write that a row's last dispatcher missed, or had already made.
_QUIRKS = "", "", "untitled", "untitled", "workspaces/{}/.retries", "results/{}.auto-receipt"
_HOST_CALLS = {
    "round": ["sessions", *SPAWN_CALLS, "prompt", "archive", "cancel"],
    "spawn": list(SPAWN_CALLS),
    "delete": ["cancel", "locate", "archive", "detach", "dropCache"],
}
_Kind = Literal["round", "spawn", "delete"]


class Lives(DispatcherModel):
    """Rows that others left and workers that it spawns, through rounds, deletions and failing host calls."""

    rule = "DSP-24"
    share = 6

    def run(self, draw: Draw) -> None:
        self._wids: list[str] = []
        self._now, self._pid = NOW, 9_100_000
        recover = [True] if self.has("dispatcher-takeover") else []
        self._watch: dict[str, Any] = draw.some(maxRetries=[0, 1], graceMs=[0], recover=recover)
        self._start()
        for each in draw.several(4, 4):
            self.inherit(each)
        for each in draw.several(1, 1):
            self.spawn(each)
        for each in draw.several(3, 3):
            self.act(each, 4, 4)
            self.patrol(each)
        self._operate("round", Patrol(), "DSP-21", trouble="")
        if draw.chance(0.3):  # it costs three more rounds
            self.do(Conclude())

    def actions(self) -> dict[Action, float]:
        has_workers = 1 if self._wids else 0
        return {
            self.finish: 4 * has_workers,
            self.leave_file: 3 * has_workers,
            self.set_session: 2 * has_workers,
            self.wait: 2,
            self.inherit: 2,
            self.spawn: 2,
            self.add_child: 2 * has_workers,
            self.set_recipient: 1,
            self.delete: has_workers,
            # Without the ledger, nobody can tell from the table which workers were deleted.
            self.list_workers: 1 if self.has("dispatcher-ledger") else 0,
            self.spawn_over_old_results: 1,
            self.spawn_too_slowly: 0.5 if self.has("provisioning") else 0,
            self.spawn_during_a_round: 0.5,
        }

    def _start(self) -> None:
        self._pid += 1
        settings = {"watch": self._watch | {"autoReceiptRetryMs": 0}, "registryLock": {"timeoutMs": 0}}
        self.open(settings, self._pid, self._now)

    def _new_wid(self, kind: str) -> str:
        self._wids.append(f"{kind}{len(self.checks)}")
        return self._wids[-1]

    # What happens around the port

    def wait(self, draw: Draw) -> None:
        ms = draw.pick([600_000, 599_000, 120_000, 1000])
        self._now += ms
        self.ask(Advance(ms=ms))

    def inherit(self, draw: Draw) -> None:
        """Adds a row as another dispatcher, or an earlier moment of this one, left it."""
        wid, session, quirk = draw.pick(_WIDS), draw.pick(_STATES), draw.pick(_QUIRKS)
        if wid in self._wids:
            return
        self._wids.append(wid)
        owner = draw.weighted({str(self._pid): 3, variable("other"): 3, "9000003": 1, "9000004": 1, None: 1})
        status = draw.weighted({"RUNNING": 4, "PROVISIONING": 2, "DONE": 1})
        age = draw.pick(_AGES) + NOW - self._now
        tokens = draw.some(sess=[None], retries=["1", "2"], autodel=["1"], source=["session-7"], model=["m"])
        if status == "DONE" and self.has("dispatcher-takeover"):
            tokens["notify"] = "pending"
        self.do(AddWorker(wid=wid, status=status, age=age, session=session, tokens={"proc": owner, **tokens}))
        if draw.chance(0.2):
            self.do(Write(files={f"workspaces/{wid}/.workspace": "/srv\n"}))
        if quirk == "untitled":
            self.do(SetSession(of=wid, state=session, fields=self._child(title=None)))
        elif quirk:
            self.do(Write(files={quirk.format(wid): "0"}))

    def set_session(self, draw: Draw) -> None:
        self.do(SetSession(of=draw.pick(self._wids), state=draw.pick(_STATES)))

    def set_recipient(self, draw: Draw) -> None:
        self.do(SetSession(id=BOSS, state=draw.pick(_ENDED)))

    def add_child(self, draw: Draw) -> None:
        title = f"{draw.pick(self._wids)}·job" if draw.chance() else None
        self.do(SetSession(id=f"session-child{len(self.checks)}", fields=self._child(title)))

    def _child(self, title: str | None) -> dict[str, Any]:
        return {"parentSessionId": BOSS, "updatedAt": self._now, "title": title}

    def leave_file(self, draw: Draw) -> None:
        self._write_file(draw, draw.pick(self._wids))

    def finish(self, draw: Draw) -> None:
        wid = draw.pick(self._wids)
        self._write_file(draw, wid)
        self.do(SetSession(of=wid, state=draw.pick(_ENDED)))

    def _write_file(self, draw: Draw, wid: str) -> None:
        name, text = draw.weighted(_FILES)
        self.do(Write(files={name.format(wid): text.format(wid)}))

    # What the port is asked to do

    def spawn(self, draw: Draw) -> None:
        wid, trouble = draw.pick(_WIDS), self._trouble(draw, "spawn")
        prefix = draw.pick(["", f"{wid}·"])  # which the port must not add a second time
        texts = {"brief": f"Go {draw.text(_PIECES, 0, 3)}.", "title": f"{prefix}a{draw.text(_PIECES, 0, 3)}z"}
        more: dict[str, Any] = draw.some(workspace=["/srv/my books"], reportTo=["", "cli-main"], model=["m"])
        more |= draw.some(agentPreset=["code"], autoDelete=[True, False], deleteAfterReport=[True])
        request = SpawnWorker(arguments={"wid": wid, **{name: literal(text) for name, text in texts.items()}, **more})
        if trouble == "lock":
            self._operate("spawn", request, "DSP-10", trouble, wid, expect={"ok": False})
        elif wid in self._wids:
            self._operate("spawn", request, "DSP-7", trouble, wid, expect={"ok": False, "step": "validate"})
        elif trouble:
            self._failing_spawn(request, wid, trouble)
        else:
            self._successful_spawn(request, self.worker({"wid": wid, **texts, **more}))

    def _failing_spawn(self, request: SpawnWorker, wid: str, trouble: str) -> None:
        self._wids.append(wid)
        self._operate("spawn", request, "DSP-13", trouble, wid, expect={"ok": False, "step": f"sessions.{trouble}"})
        if trouble.startswith("kill "):
            self.do(CheckTable(rows={wid: {"status": "PROVISIONING"}}), "DSP-13")
        else:
            self.do(CheckTable(rows={wid: {"status": "FAILED"}}), "DSP-13")
            self.do(CheckTable(rows={wid: {"tokens": {"fail": {"$contains": ["no-quota"]}}}}), "DSP-55")

    def _successful_spawn(self, request: SpawnWorker, worker: Worker) -> None:
        self._wids.append(wid := worker.wid)
        answer = {"ok": True, "title": {"$regex": f"{re.escape(wid)}·.+"}, "autoDelete": worker.auto_delete}
        self._operate("spawn", request, "DSP-16", "", wid, expect=answer)
        self.do(CheckTable(rows={wid: {"status": "RUNNING"}}), "DSP-12")
        renamed = {"title": literal(worker.title)}
        self.do(CheckCalls(ops=["dispatcher.rename"], expect={"$contains": [renamed]}), "DSP-57")
        row = first_row(worker, BOSS, Process(self._pid), self._now)
        tokens = {key: row.get(key) for key in ("source", "report_to", "autodel")}
        self.do(CheckTable(rows={wid: {"tokens": tokens}}), "DSP-10")
        self.do(CheckFile(path=f"workspaces/{wid}/.brief", expect=literal(worker.brief)), "DSP-19")
        if worker.recipient:
            report = {"$regex": f".*/results/{re.escape(wid)}-[^/\n\t]{{1,249}}\\.md.*"}
            self.do(CheckPrompts(to=None, expect={"$contains": [report]}), "DSP-17")

    def spawn_over_old_results(self, draw: Draw) -> None:
        """Spawns a wid whose worker was deleted long ago, with its row."""
        wid, ending = f"Old{len(self.checks)}", draw.pick(["-x.md", ".md", ".receipt-ok", ".auto-receipt"])
        self.do(Write(files={f"results/{wid}{ending}": "Done.\n"}))
        self.ask(SpawnWorker(arguments={"wid": wid, "brief": "Go."}), "DSP-8", expect={"ok": False})

    def spawn_too_slowly(self, _: Draw) -> None:
        """Fails the row while the host is still creating its session."""
        wid = self._new_wid("Held")
        self.begin_held(SpawnWorker(arguments={"wid": wid, "brief": "Go."}), "create")
        self.ask(Move(path=PATH, pid=self._pid, now=variable("now"), wid=wid, event="fail"))
        self.end_held("create", "DSP-14", ok=False)
        self.do(CheckTable(rows={wid: {"status": "FAILED"}}), "DSP-14")

    def spawn_during_a_round(self, _: Draw) -> None:
        # With a row to judge, the round has to ask for the list.
        own = {"proc": str(self._pid)}
        self.do(AddWorker(wid=self._new_wid("Busy"), age=NOW - self._now, session="running", tokens=own))
        self.do(Audit())
        self.begin_held(Patrol(), "sessions", effect=True)
        wid = self._new_wid("Held")
        self.begin_held(SpawnWorker(arguments={"wid": wid, "brief": "Go."}), "rename")
        self.do(CheckTable(rows={wid: {"status": "PROVISIONING", "tokens": {"sess": {"$not": None}}}}), "DSP-12")
        self.end_held("rename")
        self.end_held("sessions")
        self.do(Audit(after="round", wid=wid, now=self._now, pid=self._pid, watch=self._watch))

    def patrol(self, draw: Draw) -> None:
        self._operate("round", Patrol(), "DSP-21", self._trouble(draw, "round"))

    def delete(self, draw: Draw) -> None:
        wid = draw.pick(self._wids)
        self._operate("delete", DeleteWorker(arguments={"wid": wid}), "DSP-42", self._trouble(draw, "delete"), wid)

    def list_workers(self, _: Draw) -> None:
        self.do(Audit())
        self.do(Audit(after="list", pid=self._pid), "DSP-39")

    def _trouble(self, draw: Draw, kind: _Kind) -> str:
        """Draws no trouble, or one that `Audit` knows."""
        troubles = _HOST_CALLS[kind] + (["lock"] if self.has("lock-file") else [])
        if kind == "round":
            troubles += ["inbox"] * 2 + (["empty"] * 4 if self.has("dispatcher-ledger") else [])
        return draw.pick(troubles) if draw.chance() else ""

    def _operate(
        self, kind: _Kind, request: Message, rule: str, trouble: str, wid: str = "", **handling: Unpack[Handling]
    ) -> None:
        """Sends a request in the midst of that trouble, between two audits."""
        audit = Audit(after=kind, wid=wid, trouble=trouble, now=self._now, pid=self._pid, watch=self._watch)
        if trouble == "inbox":  # a folder in its place cannot be read, even by root
            self.do(Remove(path=INBOX))
            self.do(Write(folders=[INBOX]))
        self.do(Audit())
        if trouble.startswith("kill "):
            self.do(ScriptCalls(op=f"dispatcher.{trouble.removeprefix('kill ')}", then="kill", effect=True))
            self.ask(request, begin="doomed")
            self.do(Settle())
            self.do(Start())
            self._start()
            audit.trouble = "crash"
        elif trouble == "lock":
            self.do(Hold())
            self.ask(request, rule, **handling)
            self.do(Release())
        else:
            if trouble == "empty":
                self.do(ScriptCalls(op="dispatcher.sessions", result={"items": []}))
            elif trouble in _HOST_CALLS[kind]:
                self.do(ScriptCalls(op=f"dispatcher.{trouble}", error=f"no quota{FORGERY}", times=None))
            self.ask(request, rule, **handling)
        self.do(audit, rule)
        if trouble == "inbox":
            self.do(Remove(path=INBOX))


class Crashes(Lives):
    """Kills the port once, at a host call. Starting it again costs as much as several whole examples."""

    share = 2
    _was_killed = False

    def _trouble(self, draw: Draw, kind: _Kind) -> str:
        if self._was_killed or not draw.chance(0.4):
            return super()._trouble(draw, kind)
        self._was_killed = True
        return f"kill {draw.pick(_HOST_CALLS[kind])}"
