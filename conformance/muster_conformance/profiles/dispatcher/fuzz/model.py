"""A model of a dispatcher's world. It knows only which wids are taken; `dispatcher.audit` judges the rest."""

import re
from typing import Any

from muster_conformance.fuzz.drafts import NOW, Draft
from muster_conformance.fuzz.targets import Setting
from muster_conformance.profiles.dispatcher.messages import BOSS
from muster_conformance.profiles.dispatcher.steps.audit import FORGERY, INBOX
from muster_conformance.scenes.templates import literal


def begin_held(draft: Draft, request: str, until: str, **args: Any) -> None:
    """Sends a request, under the name `held`, and keeps it waiting for the host's call `until`."""
    draft.do("script", op=f"dispatcher.{until}", then="hold")
    draft.do(f"dispatcher.{request}", args=args, begin="held")
    draft.do("held", op=f"dispatcher.{until}")


class Model(Draft):
    def __init__(self, setting: Setting, watch: dict[str, Any]) -> None:
        super().__init__()
        self._has, self._watch, self._now = setting.has, watch, NOW
        self._wids: list[str] = []
        self._pid = 9_100_000
        self._open()

    def _open(self) -> None:
        self._pid += 1
        settings = {"watch": self._watch | {"autoReceiptRetryMs": 0}, "registryLock": {"timeoutMs": 0}}
        self.do("dispatcher.open", args={"pid": self._pid, "now": self._now, "settings": settings})

    def _wid(self, which: int) -> str:
        return self._wids[which % len(self._wids)] if self._wids else "Nobody"

    # The world

    def wait(self, milliseconds: int) -> None:
        self._now += milliseconds
        self.do("dispatcher.advance", args={"ms": milliseconds})

    def inherit(
        self, wid: str, owner: str | None, status: str, age: int, session: str, tokens: dict[str, Any], quirk: str
    ) -> None:
        """A row as another dispatcher, or an earlier moment of this one, left it. A `quirk` is a write that it missed
        or had already made.
        """
        if wid not in self._wids:
            self._wids.append(wid)
            age += NOW - self._now
            tokens = {"proc": str(self._pid) if owner == "own" else owner, **tokens}
            self.do("dispatcher.worker", wid=wid, status=status, age=age, session=session, tokens=tokens)
            if quirk == "untitled":
                fields = {"title": None, "parentSessionId": BOSS, "updatedAt": self._now}
                self.do("dispatcher.session", of=wid, state=session, fields=fields)
            elif quirk:
                self.do("write", files={quirk.format(wid): "0"})

    def set_session(self, which: int, state: str) -> None:
        self.do("dispatcher.session", of=self._wid(which), state=state)

    def set_recipient(self, state: str) -> None:
        self.do("dispatcher.session", id=BOSS, state=state)

    def add_child(self, which: int, is_titled: bool) -> None:
        title = f"{self._wid(which)}·job" if is_titled else None
        fields = {"parentSessionId": BOSS, "updatedAt": self._now, "title": title}
        self.do("dispatcher.session", id=f"session-child{len(self.checks)}", fields=fields)

    def leave_file(self, which: int, file: tuple[str, str]) -> None:
        name, text = (part.format(self._wid(which)) for part in file)
        self.do("write", files={name: text})

    def finish(self, which: int, file: tuple[str, str], state: str) -> None:
        self.leave_file(which, file)
        self.set_session(which, state)

    # The port. `trouble` is a call that fails, `lock`, `empty`, `inbox`, or `kill` and the call at which to do so.

    def spawn(self, wid: str, brief: str, title: str, more: dict[str, Any], trouble: str) -> None:
        is_taken, brief = wid in self._wids, f"Go {brief}."
        is_archived = more.get("autoDelete", "deleteAfterReport" in more)
        prefix = f"{wid}·" * (len(title) % 2)  # which the port must not add a second time
        arguments = {"wid": wid, "brief": literal(brief), "title": literal(f"{prefix}a{title}z"), **more}
        expect: dict[str, Any] = {"ok": True, "title": {"$regex": f"{re.escape(wid)}·.+"}, "autoDelete": is_archived}
        rule = "DSP-16"
        if trouble == "lock":
            rule, expect = "DSP-10", {"ok": False}
        elif is_taken:
            rule, expect = "DSP-7", {"ok": False, "step": "validate"}
        elif trouble:
            rule, expect = "DSP-13", {"ok": False, "step": f"sessions.{trouble}"}
        args = {"arguments": arguments}
        self._operate("spawn", "dispatcher.spawn_worker", rule, trouble, wid, args=args, expect=expect)
        if is_taken or trouble == "lock":
            return
        self._wids.append(wid)
        status = "PROVISIONING" if trouble.startswith("kill") else "FAILED" if trouble else "RUNNING"
        self.do("registry.table", "DSP-13" if trouble else "DSP-12", rows={wid: {"status": status}})
        if status == "FAILED":
            self.do("registry.table", "DSP-55", rows={wid: {"tokens": {"fail": {"$contains": ["no-quota"]}}}})
        if not trouble:
            renamed = {"title": literal(f"{wid}·a{title}z")}
            self.do("calls", "DSP-57", ops=["dispatcher.rename"], expect={"$contains": [renamed]})
            recipient = more.get("reportTo", BOSS) or None
            tokens = {"source": BOSS, "report_to": recipient, "autodel": "1" if is_archived else None}
            self.do("registry.table", "DSP-10", rows={wid: {"tokens": tokens}})
            self.do("file", "DSP-19", path=f"workspaces/{wid}/.brief", expect=literal(brief))
        if not trouble and recipient:
            report = {"$regex": f".*/results/{re.escape(wid)}-[^/\n\t]{{1,249}}\\.md.*"}
            self.do("dispatcher.prompts", "DSP-17", to=None, expect={"$contains": [report]})

    def spawn_over(self, leftover: str) -> None:
        """The worker of that wid was deleted long ago, with its row."""
        wid = f"Old{len(self.checks)}"
        self.do("write", files={f"results/{wid}{leftover}": "Done.\n"})
        arguments = {"wid": wid, "brief": "Go."}
        self.do("dispatcher.spawn_worker", "DSP-8", args={"arguments": arguments}, expect={"ok": False})

    def spawn_too_slowly(self) -> None:
        """The row is failed while the host is still creating its session."""
        if self._has("provisioning"):
            wid = self._begin_spawn("create")
            self.do("registry.move", args={"wid": wid, "event": "fail", "pid": self._pid})
            self.do("release", op="dispatcher.create")
            self.do("await", "DSP-14", request="held", expect={"ok": False})
            self.do("registry.table", "DSP-14", rows={wid: {"status": "FAILED"}})

    def spawn_during_a_round(self) -> None:
        # With a row to judge, the round has to ask for the list.
        self.inherit(f"Busy{len(self.checks)}", "own", "RUNNING", 0, "running", {}, "")
        self.do("dispatcher.audit")
        self.do("script", op="dispatcher.sessions", then="hold", effect=True)
        self.do("dispatcher.patrol", begin="round")
        self.do("held", op="dispatcher.sessions")
        wid = self._begin_spawn("rename")
        self.do("registry.table", "DSP-12", rows={wid: {"status": "PROVISIONING", "tokens": {"sess": {"$not": None}}}})
        self.do("release", op="dispatcher.rename")
        self.do("await", request="held")
        self.do("release", op="dispatcher.sessions")
        self.do("await", request="round")
        self.do("dispatcher.audit", after="round", wid=wid, now=self._now, pid=self._pid, watch=self._watch)

    def _begin_spawn(self, call: str) -> str:
        self._wids.append(wid := f"Held{len(self.checks)}")
        begin_held(self, "spawn_worker", call, arguments={"wid": wid, "brief": "Go."})
        return wid

    def patrol(self, trouble: str) -> None:
        if trouble == "inbox":  # a folder in its place cannot be read, even by root
            self.do("remove", path=INBOX)
            self.do("write", folders=[INBOX])
        self._operate("round", "dispatcher.patrol", "DSP-21", trouble)
        if trouble == "inbox":
            self.do("remove", path=INBOX)

    def delete(self, which: int, trouble: str) -> None:
        wid = self._wid(which)
        self._operate("delete", "dispatcher.delete_worker", "DSP-42", trouble, wid, args={"arguments": {"wid": wid}})

    def list_workers(self) -> None:
        if self._has("dispatcher-ledger"):  # else nobody can tell from the table which workers were deleted
            self.do("dispatcher.audit")
            self.do("dispatcher.audit", "DSP-39", after="list", pid=self._pid)

    def _operate(self, kind: str, request: str, rule: str, trouble: str, wid: str = "", **fields: Any) -> None:
        known = {"wid": wid, "now": self._now, "pid": self._pid, "watch": self._watch}
        self.do("dispatcher.audit")
        if trouble.startswith("kill "):
            self.do("script", op=f"dispatcher.{trouble[5:]}", then="kill", effect=True)
            self.do(request, args=fields.get("args", {}), begin="doomed")
            self.do("settle")
            self.do("start")
            self._open()
            trouble = "crash"
        elif trouble == "lock":
            self.do("lock.hold")
            self.do(request, rule, **fields)
            self.do("lock.release")
        else:
            if trouble == "empty":
                self.do("script", op="dispatcher.sessions", result={"items": []})
            elif trouble not in ("", "inbox"):
                self.do("script", op=f"dispatcher.{trouble}", error=f"no quota{FORGERY}", times=None)
            self.do(request, rule, **fields)
        self.do("dispatcher.audit", rule, after=kind, trouble=trouble, **known)
