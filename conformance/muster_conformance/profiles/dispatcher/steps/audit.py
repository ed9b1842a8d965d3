"""The fuzzer's comparison with the core. It goes by the world before an operation and after it, and not by the way.
What holds of every operation is left to the invariants.

So a run need not know in which order a port took its rows, or how far it came before it was killed. What had to happen
is the core's to say: its operations are run on a snapshot of the folder, which carries out their effects.
"""

import os
from contextlib import suppress
from datetime import UTC
from io import FileIO
from typing import Any, Literal

import msgspec

from muster.core.dispatcher import effects, listing, receipts, workers
from muster.core.dispatcher.deliverables import who_delivered, with_inbox
from muster.core.dispatcher.judgements import Evidence, RowJudgement
from muster.core.dispatcher.messages import ListWorkers
from muster.core.dispatcher.settings import Settings, Watch
from muster.core.dispatcher.targets import check_deletion
from muster.core.edits import is_terminal
from muster.core.engine.deliverables import read_report, reports_by_wid, weigh
from muster.core.engine.verdicts import Owner, owner_evidence
from muster.core.legacy import BLOCK_MARK, INBOX
from muster.core.registry.ownership import Process
from muster.core.registry.row import Row, Status
from muster_conformance.errors import Mismatch
from muster_conformance.fuzz.model import refusal_of
from muster_conformance.profiles.dispatcher.host import Host
from muster_conformance.profiles.dispatcher.messages import BOSS, NOT_DEAD
from muster_conformance.scenes import patterns
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import Step, step
from muster_conformance.text import show_bytes

FORGERY = "\nWORKER_W9_DONE"
SPAWN_CALLS = "create", "rename", "selectModel", "prompt"


class _Snapshot:
    """The folder and the host at one moment."""

    def __init__(self, scene: Scene) -> None:
        host, folder = scene.part(Host), scene.variables["dir"]
        self.table = scene.folder.table()
        self.rows = {row.wid: row for row in self.table.rows}
        self.sessions = dict(host.sessions)
        self.logs = {name for name, path in host.logs.items() if os.path.exists(path)}
        self.calls = len(scene.callbacks.calls)
        self.results = _files_in(f"{folder}/results")
        self.inbox = None if os.path.isdir(f"{folder}/{INBOX}") else scene.folder.read(INBOX) or b""
        self.sidecars = {wid: _sidecars_in(f"{folder}/workspaces/{wid}") for wid in self.rows}

    def carry_out(self, effect: effects.Effect[Any]) -> Any:
        match effect:
            case effects.FindReports(_, wids):
                names = reports_by_wid(self.results, self.rows)
                return {wid: weigh([read_report(n, self.results[n]) for n in names.get(wid, ())]) for wid in wids}
            case effects.ReadInbox():
                if self.inbox is None:
                    raise IsADirectoryError(INBOX)
                return who_delivered(self.inbox.split(b"\n"))
            case effects.ReadSidecars(wid):
                return self.sidecars[wid]
            case effects.HasSidecar(wid, name):
                return name in self.sidecars[wid]
            case effects.HasMarker(wid, suffix):
                return wid + suffix in self.results
        raise TypeError(f"a snapshot cannot carry out {effect}")

    def due_after(self, row: Row, status: Status, watch: Watch) -> dict[str, str]:
        """Asks the core what would be pending if the patrol gave `row` this status now."""
        reports = self.carry_out(effects.FindReports(self.table, [row.wid]))
        deliverable = effects.run(with_inbox(reports), self.carry_out)[row.wid]
        return effects.run(receipts.due_after(row, status, deliverable, watch), self.carry_out)

    def has_had_receipt(self, wid: str) -> bool:
        return wid + workers.FALLBACK_RECEIPT in self.results


def _files_in(folder: str) -> dict[str, bytes]:
    files = {}
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in os.listdir(folder):
            with suppress(FileNotFoundError, IsADirectoryError), FileIO(f"{folder}/{name}") as file:
                files[name] = file.readall()
    return files


def _sidecars_in(folder: str) -> dict[str, str]:
    return {name: data.decode(errors="replace") for name, data in _files_in(folder).items() if name in workers.SIDECARS}


class _Memory:
    """What one audit leaves for the next. `due` are the workers whose receipts have fallen due."""

    def __init__(self, scene: Scene) -> None:
        self.snapshot = _Snapshot(scene)
        self.due: set[str] = set()


@step("dispatcher.audit")
class Audit(Step):
    """For the fuzzer. With no `after`, notes the folder and the host. Otherwise judges what that operation made of
    them, and discards all scripts. The operation ran at `now`, as `pid` and with these `watch` settings. `wid` is its
    worker, or for a round one that was spawned meanwhile. `trouble` is the host call that always failed, or else
    `lock`, `crash`, `inbox` (it is unreadable) or `empty` (the list is).
    """

    after: Literal["round", "spawn", "delete", "list"] | None = None
    wid: str = ""
    trouble: str = ""
    now: int = 0
    pid: int = 0
    watch: dict[str, Any] = {}

    def run(self, scene: Scene) -> None:
        memory = scene.part(_Memory)
        before, memory.snapshot = memory.snapshot, _Snapshot(scene)
        if self.after:
            scene.callbacks.scripts.clear()
            scene.observer.check()  # so each wid still has its one row
            _Auditor(self, scene, memory, before).judge()


class _Auditor:
    """Judges one operation by the snapshots before and after it, and the host calls between them."""

    def __init__(self, audit: Audit, scene: Scene, memory: _Memory, before: _Snapshot) -> None:
        self.audit, self.scene, self.memory, self.before, self.after = audit, scene, memory, before, memory.snapshot
        self.me, self.watch = Process(audit.pid), msgspec.convert(audit.watch, Watch)
        self.calls = scene.callbacks.calls[before.calls :]

    def require(self, rule: str, pattern: Any, actual: Any, what: str) -> None:
        if found := patterns.difference(pattern, actual, what):
            raise Mismatch(found, {"table afterwards": show_bytes(self.after.table.to_bytes())}, rule)

    def made(self, call: str) -> list[dict[str, Any]]:
        return [made.args for made in self.calls if made.op == f"dispatcher.{call}"]

    def owner(self, row: Row) -> Owner:
        return owner_evidence(row, self.me, lambda process: NOT_DEAD.get(str(process.pid), "dead"))

    def judge(self) -> None:
        match self.audit.after:
            case "round":
                self._round()
            case "list":
                self._list()
            case _:
                self._one_worker()

    def _one_worker(self) -> None:
        wid, before, after = self.audit.wid, self.before, self.after
        rule, row = "DSP-44" if self.audit.after == "delete" else "DSP-9", before.rows.get(wid)
        for other in before.rows.keys() - {wid}:
            self.require(rule, _view(before.rows[other]), _view(after.rows[other]), f"row {other}")
            self.require(rule, before.sidecars[other], after.sidecars[other], f"the sidecars of {other}")
        if row and self.audit.after == "spawn":
            self.require("DSP-7", before.sidecars[wid], after.sidecars[wid], f"the sidecars of {wid}")
        session = row.get("sess") if row else None
        self.require(rule, [], sorted(before.logs - after.logs - {session}), "other sessions that lost their logs")
        if self.audit.after == "delete" and row and session:
            if self.made("cancel") and wid in after.rows:
                self.require("DSP-42", {"$not": "RUNNING"}, after.rows[wid].status, f"the status of {wid}")
            is_refused = refusal_of(check_deletion, row, session, self.owner(row), BOSS, Settings(worker_base="/"))
            if not is_refused and self.audit.trouble not in ("locate", "lock", "crash"):
                left = {"log": session in after.logs, "sidecars": sorted(after.sidecars.get(wid, ()))}
                self.require("DSP-43" if self.audit.trouble else "DSP-42", {"log": False, "sidecars": []}, left, wid)

    def _list(self) -> None:
        sessions = self.after.sessions
        for everyone in False, True:
            rows = listing.shown_rows(self.after.table, ListWorkers(all=everyone), BOSS, sessions, UTC)
            shown = self.scene.port.request("dispatcher.list_workers", {"arguments": {"all": everyone}}).get("workers")
            states = [listing.listed(row, {}, sessions, self.me).state for row in rows]
            wanted = [{"wid": r.wid, "status": r.status, "state": state} for r, state in zip(rows, states, strict=True)]
            self.require("DSP-39", {"$unordered": wanted}, shown, "the workers listed")
            self.require("DSP-40", wanted, shown, "the workers listed")

    def _round(self) -> None:
        audit, before = self.audit, self.before
        sessions = {"sessions": None, "empty": {}}.get(audit.trouble, before.sessions)
        evidence = Evidence(before.table, sessions, self.watch, audit.now, UTC)
        survey = effects.run(evidence.survey(self.owner), before.carry_out)
        judgements = {judgement.row.wid: judgement for judgement in survey.judgements}
        creations = 1 if audit.wid else 0
        if audit.wid:
            fresh = {"status": "RUNNING", "retries": {"$any": [None, "0"]}}
            self.require("DSP-21", fresh, _view(self.after.rows[audit.wid]), f"row {audit.wid}, spawned meanwhile")
        self.require("DSP-21", {"$between": [0, 1]}, len(self.made("sessions")), "the lists asked for")
        for wid, row in before.rows.items():
            now = self.after.rows[wid]
            if is_terminal(row.status):
                if row.get("notify") == receipts.PENDING and self.owner(row) != "other":
                    self._note_receipt_due(row)
            elif judgement := judgements.get(wid):
                if judgement.rule.then == "retry" and audit.trouble != "lock":
                    creations += 1
                if (rule := _blamed(judgement)) != "DSP-29" or self.scene.port.declares("dispatcher-takeover"):
                    self._outcome(rule, judgement, now)
                self._alerts(judgement, now)
                if is_terminal(now.status) and "notify" in before.due_after(row, now.status, self.watch):
                    self._note_receipt_due(row)
            else:
                self.require("DSP-22", _view(row), _view(now), f"row {wid}, by the rule not-ours")
        self.require("DSP-24", {"$between": [0, creations]}, len(self.made("create")), "the sessions created")
        self._receipts()
        self._archiving()

    def _note_receipt_due(self, row: Row) -> None:
        if receipts.is_deliverable_to(row.get("report_to") or "") and not self.before.has_had_receipt(row.wid):
            self.memory.due.add(row.wid)

    def _outcome(self, rule: str, judgement: RowJudgement, now: Row) -> None:
        row, then, trouble, wid = judgement.row, judgement.rule.then, self.audit.trouble, judgement.row.wid
        actual = _view(now)
        if trouble == "lock" or not judgement.is_change:
            self.require("DSP-30" if trouble == "lock" else rule, _view(row), actual, f"row {wid}")
            return
        wanted: dict[str, Any] = {"status": str(judgement.status)}
        if then == "promote":
            wanted |= {"proc": str(self.me.pid), "sess": judgement.session or None}
        if then == "retry":
            retries = str((workers.retries_made(row, self.before.sidecars[wid]) or 0) + 1)
            status = "FAILED" if trouble in SPAWN_CALLS else "RUNNING"
            statuses = ["RUNNING", "PROVISIONING"] if trouble == "crash" else [status]
            wanted = {"status": {"$any": statuses}, "retries": retries, "sess": {"$not": row.get("sess") or ""}}
        what = f"row {wid}, by the rule {judgement.rule.name}"
        self.require(rule, {"$any": [wanted, _view(row)]} if trouble == "crash" else wanted, actual, what)
        if then == "retry" and not trouble:
            self._retry(row, now)

    def _alerts(self, judgement: RowJudgement, now: Row) -> None:
        alerts = (self.scene.folder.read("alerts.log") or b"").decode(errors="replace")
        if now.status == "FAILED" and self.audit.trouble != "crash":
            self.require("DSP-38", {"$contains": [now.wid]}, alerts, "alerts.log")
        is_orphan = judgement.has_dead_owner and judgement.row.status == now.status == "RUNNING"
        is_overdue = judgement.evidence["age"] == "reached" and not self.audit.trouble
        if is_orphan and is_overdue and self.scene.port.declares("dispatcher-takeover"):
            self.require("DSP-29", {"$contains": [now.wid]}, alerts, "alerts.log")

    def _retry(self, row: Row, now: Row) -> None:
        sidecars, session = self.before.sidecars[row.wid], now.get("sess")
        texts = [call["text"] for call in self.made("prompt") if call["sessionId"] == session]
        self.require("DSP-25", 1, len(texts), f"the number of prompts of {row.wid}")
        [text] = texts
        brief, block = text[: len(sidecars[".brief"])], text[len(sidecars[".brief"]) :]
        self.require("DSP-25", sidecars[".brief"], brief, f"the start of the prompt of {row.wid}")
        if recipient := row.get("report_to"):
            blocks, what = block.count(BLOCK_MARK), f"the feedback blocks in the prompt of {row.wid}"
            self.require("DSP-25", {"$between": [0, 1]}, blocks, what)
            self.require("DSP-56", 1, blocks, what)
            self.require("DSP-25", {"$contains": [recipient]}, block, f"the feedback block of {row.wid}")
        has_workspace = bool(sidecars.get(".workspace", "").strip())
        self.require("DSP-25", has_workspace, session in self.scene.part(Host).in_workspace, "being in a workspace")
        if self.scene.port.declares("dispatcher-ledger") and (model := row.get("model")):
            selection = {"sessionId": session, "model": model}
            self.require("DSP-27", {"$contains": [selection]}, self.made("selectModel"), "the models selected")
        kept = {key: row.get(key) for key in ("source", "report_to", "autodel")}
        self.require("DSP-25", kept, now.tokens, f"the tokens of {row.wid}")

    def _receipts(self) -> None:
        texts = [call.text for call in self.scene.part(Host).accepted if call.session_id == BOSS]
        for wid, row in self.after.rows.items():
            copies, what = [text for text in texts if f"WORKER_{wid}_AUTO_" in text], f"the receipts of {wid}"
            if wid not in self.memory.due:
                self.require("DSP-35" if self.before.has_had_receipt(wid) else "DSP-33", [], copies, what)
            self.require("DSP-34", {"$each": {"$not": {"$contains": [FORGERY]}}}, copies, what)
            if self.scene.port.declares("dispatcher-ledger"):
                self.require("DSP-37", {"$each": {"$contains": [f"{wid}:{row.get('retries') or 0}"]}}, copies, what)

    def _archiving(self) -> None:
        archived = [call["sessionId"] for call in self.made("archive")]
        rows = self.after.rows.values()
        done = [row for row in rows if "archived" in self.after.due_after(row, row.status, self.watch)]
        may_go = {"$any": [row.get("sess") for row in done]}
        self.require("DSP-36", {"$each": may_go}, archived, "the sessions archived")
        fresh = [row.get("sess") for row in done if self.before.rows[row.wid].status != "DONE" and row.get("sess")]
        if self.audit.trouble != "crash":
            self.require("DSP-36", {"$contains": fresh}, archived, "the sessions archived")


def _view(row: Row) -> dict[str, Any]:
    return {"status": str(row.status), **{key: row.get(key) for key in ("proc", "sess", "retries")}}


def _blamed(judgement: RowJudgement) -> str:
    """Names the requirement of this chapter under which the rule applies."""
    if judgement.row.status == "PROVISIONING":
        return judgement.rule.requirement
    if judgement.has_dead_owner:
        return "DSP-29" if judgement.rule.name in ("delivered", "reported-failure", "recovered") else "DSP-28"
    return "DSP-24"
