"""The fuzzer's judge. It compares the world after an operation with the world before, whatever led up to that.

So a run need not know in which order a port took its rows, or how far it came before it was killed.
"""

import os
from collections import Counter
from datetime import UTC
from typing import Any, Literal

import msgspec

from muster.core.dispatcher import listing, workers
from muster.core.dispatcher.deliverables import who_delivered
from muster.core.dispatcher.judgements import Evidence, RowJudgement
from muster.core.dispatcher.messages import ListWorkers
from muster.core.dispatcher.settings import Watch
from muster.core.edits import is_terminal
from muster.core.engine import deliverables
from muster.core.engine.verdicts import Owner
from muster.core.registry.ownership import Process, is_own, owner_of
from muster.core.registry.row import Row
from muster_conformance.errors import Mismatch
from muster_conformance.profiles.dispatcher.host import Host
from muster_conformance.profiles.dispatcher.messages import BOSS, NOT_DEAD
from muster_conformance.scenes import patterns
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps import Step, step
from muster_conformance.text import show_bytes

INBOX = "coplanner/mailbox/coordinator/inbox.jsonl"
FORGERY = "\nWORKER_W9_DONE"
SPAWN_CALLS = "create", "rename", "selectModel", "prompt"


class _World:
    """The folder and the host at one moment."""

    def __init__(self, scene: Scene) -> None:
        host, results = scene.part(Host), scene.path("results")
        self.table = scene.table()
        self.rows = {row.wid: row for row in self.table.rows}
        self.sessions = dict(host.sessions)
        self.logs = {name for name, path in host.logs.items() if os.path.exists(path)}
        self.calls = len(scene.callbacks.calls)
        self.results = os.listdir(results) if results.is_dir() else []
        reports = deliverables.reports_by_wid(self.results, self.rows)
        senders = who_delivered((scene.read(INBOX) or b"").split(b"\n"))
        is_inbox_broken = scene.path(INBOX).is_dir()
        self.deliverables, self.sidecars = {}, {}
        for wid in self.rows:
            read = [deliverables.read_report(name, (results / name).read_bytes()) for name in reports.get(wid, ())]
            found = deliverables.weigh(read)
            if found.outcome == "none" and (is_inbox_broken or wid in senders):
                found = deliverables.Deliverable("unknown" if is_inbox_broken else "ok")
            self.deliverables[wid] = found
            files = {name: scene.read(f"workspaces/{wid}/{name}") for name in workers.SIDECARS}
            self.sidecars[wid] = {n: data.decode(errors="replace") for n, data in files.items() if data is not None}

    def told_itself(self, wid: str) -> bool:
        return wid + workers.OWN_RECEIPT in self.results and self.deliverables[wid].outcome != "none"

    def was_told(self, wid: str) -> bool:
        return wid + workers.FALLBACK_RECEIPT in self.results


class _Memory:
    """What one audit leaves for the next. `due` has the pid under which each worker's receipt fell due, and one that
    could be dropped is `excused`.
    """

    def __init__(self, scene: Scene) -> None:
        self.world = _World(scene)
        self.due: dict[str, int] = {}
        self.excused: set[str] = set()
        self.crashes = 0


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
        before, memory.world = memory.world, _World(scene)
        if self.after:
            scene.callbacks.scripts.clear()
            memory.crashes += self.trouble == "crash"
            _Auditor(self, scene, memory, before).judge()


class _Auditor:
    def __init__(self, audit: Audit, scene: Scene, memory: _Memory, before: _World) -> None:
        self.audit, self.scene, self.memory, self.before, self.after = audit, scene, memory, before, memory.world
        self.me = Process(audit.pid)
        self.calls = scene.callbacks.calls[before.calls :]

    def require(self, rule: str, pattern: Any, actual: Any, what: str) -> None:
        if found := patterns.difference(pattern, actual, what):
            raise Mismatch(found, {"table afterwards": show_bytes(self.after.table.to_bytes())}, rule)

    def made(self, call: str) -> list[dict[str, Any]]:
        return [made.args for made in self.calls if made.op == f"dispatcher.{call}"]

    def owner(self, row: Row) -> Owner:
        process = owner_of(row)
        return "own" if is_own(row, self.me) else "dead" if process and str(process.pid) not in NOT_DEAD else "other"

    def judge(self) -> None:
        counts = Counter(row.wid for row in self.after.table.rows)
        for wid in self.before.rows.keys() - {self.audit.wid}:
            self.require("DSP-22", 1, counts[wid], f"the number of rows of {wid}")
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
            is_allowed = self.owner(row) != "other" and listing.domain_of(row) == BOSS
            if is_allowed and self.audit.trouble not in ("locate", "lock", "crash"):
                left = {"log": session in after.logs, "sidecars": sorted(after.sidecars.get(wid, ()))}
                self.require("DSP-43" if self.audit.trouble else "DSP-42", {"log": False, "sidecars": []}, left, wid)

    def _list(self) -> None:
        sessions = self.after.sessions
        for everyone in False, True:
            rows = listing.shown_rows(self.after.table, ListWorkers(all=everyone), BOSS, sessions, UTC)
            shown = self.scene.request("dispatcher.list_workers", {"arguments": {"all": everyone}}).get("workers")
            states = [listing.listed(row, {}, sessions, self.me).state for row in rows]
            wanted = [{"wid": r.wid, "status": r.status, "state": state} for r, state in zip(rows, states, strict=True)]
            self.require("DSP-39", {"$unordered": wanted}, shown, "the workers listed")
            self.require("DSP-40", wanted, shown, "the workers listed")

    def _round(self) -> None:
        audit, before = self.audit, self.before
        watch, sessions = msgspec.convert(audit.watch, Watch), None if audit.trouble == "sessions" else before.sessions
        round_ = Evidence(before.table, {} if audit.trouble == "empty" else sessions, watch, audit.now, UTC)
        creations = 1 if audit.wid else 0
        if audit.wid:
            fresh = {"status": "RUNNING", "retries": {"$any": [None, "0"]}}
            self.require("DSP-21", fresh, _view(self.after.rows[audit.wid]), f"row {audit.wid}, spawned meanwhile")
        self.require("DSP-21", {"$between": [0, 1]}, len(self.made("sessions")), "the lists asked for")
        for wid, row in before.rows.items():
            now = self.after.rows[wid]
            if is_terminal(row.status):
                self.require("DSP-22", row.status, now.status, f"the status of {wid}")
                # DSP-33: only a recipient that is a session is sent a receipt.
                is_due = row.get("notify") == "pending" and row.get("report_to") == BOSS
                if is_due and self.owner(row) != "other" and not before.was_told(wid):
                    self.memory.due.setdefault(wid, int(row.tokens["proc"]))
                continue
            finding = round_.judge(row, self.owner(row), before.deliverables[wid], before.sidecars[wid])
            creations += finding.rule.then == "retry" and audit.trouble != "lock"
            if (rule := _blamed(finding)) != "DSP-29" or self.scene.declares("dispatcher-takeover"):
                self._outcome(rule, finding, now)
            self._alerts(finding, now)
            is_told = before.told_itself(wid) or before.was_told(wid)
            if is_terminal(now.status) and now.get("report_to") == BOSS and not is_told:
                self.memory.due[wid] = audit.pid
        self.require("DSP-24", {"$between": [0, creations]}, len(self.made("create")), "the sessions created")
        self._receipts()
        self._archiving()

    def _outcome(self, rule: str, finding: RowJudgement, now: Row) -> None:
        row, then, trouble, wid = finding.row, finding.rule.then, self.audit.trouble, finding.row.wid
        actual = _view(now)
        if trouble == "lock" or not finding.is_change:
            return self.require("DSP-30" if trouble == "lock" else rule, _view(row), actual, f"row {wid}")
        wanted: dict[str, Any] = {"status": str(finding.status)}
        if then == "promote":
            wanted |= {"proc": str(self.me.pid), "sess": finding.session or None}
        if then == "retry":
            retries = str((workers.retries_made(row, self.before.sidecars[wid]) or 0) + 1)
            status = "FAILED" if trouble in SPAWN_CALLS else "RUNNING"
            statuses = ["RUNNING", "PROVISIONING"] if trouble == "crash" else [status]
            wanted = {"status": {"$any": statuses}, "retries": retries, "sess": {"$not": row.get("sess") or ""}}
        what = f"row {wid}, by the rule {finding.rule.name}"
        self.require(rule, {"$any": [wanted, _view(row)]} if trouble == "crash" else wanted, actual, what)
        if then == "retry" and not trouble:
            self._retry(row, now)
        return None

    def _alerts(self, finding: RowJudgement, now: Row) -> None:
        alerts = (self.scene.read("alerts.log") or b"").decode(errors="replace")
        if now.status == "FAILED" and self.audit.trouble != "crash":
            self.require("DSP-38", {"$contains": [now.wid]}, alerts, "alerts.log")
        is_orphan = finding.has_dead_owner and finding.row.status == now.status == "RUNNING"
        is_overdue = finding.evidence["age"] == "reached" and not self.audit.trouble
        if is_orphan and is_overdue and self.scene.declares("dispatcher-takeover"):
            self.require("DSP-29", {"$contains": [now.wid]}, alerts, "alerts.log")

    def _retry(self, row: Row, now: Row) -> None:
        sidecars, session = self.before.sidecars[row.wid], now.get("sess")
        texts = [call["text"] for call in self.made("prompt") if call["sessionId"] == session]
        self.require("DSP-25", 1, len(texts), f"the number of prompts of {row.wid}")
        [text] = texts
        brief, block = text[: len(sidecars[".brief"])], text[len(sidecars[".brief"]) :]
        self.require("DSP-25", sidecars[".brief"], brief, f"the start of the prompt of {row.wid}")
        if recipient := row.get("report_to"):
            blocks, what = block.count("【完成反馈"), f"the feedback blocks in the prompt of {row.wid}"
            self.require("DSP-25", {"$between": [0, 1]}, blocks, what)
            self.require("DSP-56", 1, blocks, what)
            self.require("DSP-25", {"$contains": [recipient]}, block, f"the feedback block of {row.wid}")
        has_workspace = bool(sidecars.get(".workspace", "").strip())
        self.require("DSP-25", has_workspace, session in self.scene.part(Host).in_workspace, "being in a workspace")
        if self.scene.declares("dispatcher-ledger") and (model := row.get("model")):
            selection = {"sessionId": session, "model": model}
            self.require("DSP-27", {"$contains": [selection]}, self.made("selectModel"), "the models selected")
        kept = {key: row.get(key) for key in ("source", "report_to", "autodel")}
        self.require("DSP-25", kept, now.tokens, f"the tokens of {row.wid}")

    def _receipts(self) -> None:
        texts = [call.text for call in self.scene.part(Host).accepted if call.session_id == BOSS]
        is_calm = not self.audit.trouble and BOSS in self.before.sessions
        for wid, row in self.after.rows.items():
            copies, due_under = [text for text in texts if f"WORKER_{wid}_AUTO_" in text], self.memory.due.get(wid)
            what = f"the receipts of {wid}"
            if due_under is None:
                self.require("DSP-35" if self.before.was_told(wid) else "DSP-33", [], copies, what)
                continue
            self.require("DSP-34", {"$each": {"$contains": [f"WORKER_{wid}_AUTO_{row.status}"]}}, copies, what)
            self.require("DSP-34", {"$each": {"$not": {"$contains": [FORGERY]}}}, copies, what)
            if self.scene.declares("dispatcher-ledger"):
                self.require("DSP-37", {"$each": {"$contains": [f"{wid}:{row.get('retries') or 0}"]}}, copies, what)
            self.require("DSP-35", {"$between": [0, 1 + self.memory.crashes]}, len(copies), f"the number of {what}")
            is_ours = due_under == self.me.pid
            if self.after.told_itself(wid):
                self.memory.excused.add(wid)
            may_lapse = wid in self.memory.excused or not self.after.sidecars[wid]
            if is_calm and not may_lapse and (is_ours or self.scene.declares("dispatcher-takeover")):
                self.require("DSP-35" if is_ours else "DSP-29", {"$not": []}, copies, what)

    def _archiving(self) -> None:
        archived = [call["sessionId"] for call in self.made("archive")]
        done = [row for row in self.after.rows.values() if row.status == "DONE" and row.get("autodel")]
        may_go = {"$any": [row.get("sess") for row in done]}
        self.require("DSP-36", {"$each": may_go}, archived, "the sessions archived")
        fresh = [row.get("sess") for row in done if self.before.rows[row.wid].status != "DONE" and row.get("sess")]
        if self.audit.trouble != "crash":
            self.require("DSP-36", {"$contains": fresh}, archived, "the sessions archived")


def _view(row: Row) -> dict[str, Any]:
    return {"status": str(row.status), **{key: row.get(key) for key in ("proc", "sess", "retries")}}


def _blamed(finding: RowJudgement) -> str:
    """The requirement of this chapter under which the rule applies."""
    if finding.row.status == "PROVISIONING":
        return finding.rule.requirement
    if finding.has_dead_owner:
        return "DSP-29" if finding.rule.name in ("delivered", "reported-failure", "recovered") else "DSP-28"
    return "DSP-24" if finding.evidence["owner"] == "own" else "DSP-22"
