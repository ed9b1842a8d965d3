"""What a dispatcher promises: by its tools' answers, by each prompt, and by each verdict of its patrol."""

import os
import re
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from muster.core.dispatcher.receipts import PENDING, is_deliverable_to, pending_rows
from muster.core.dispatcher.workers import FALLBACK_RECEIPT, OWN_RECEIPT
from muster.core.edits import is_terminal
from muster.core.invariants import promises
from muster.core.invariants.breach import Breach
from muster.core.invariants.changes import Change
from muster.core.invariants.promises import TERMINAL, Acknowledgement, Receipt
from muster.core.legacy import INBOX
from muster.core.registry.ownership import Process, is_own, owner_of
from muster.core.registry.row import Row, Status
from muster.core.registry.stamps import parse_stamp
from muster.core.registry.wids import is_safe
from muster_conformance.adapters.adapter import Adapter
from muster_conformance.adapters.protocol import Call
from muster_conformance.profiles.dispatcher.host import Host
from muster_conformance.profiles.dispatcher.messages import BOSS
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.witness import Exchange, Witness
from muster_conformance.steps.polling import eventually

_RECEIPT = re.compile(r"WORKER_(\S+?)_AUTO_(DONE|FAILED)")
_STARTED = Status.RUNNING, *TERMINAL
_LARGEST_PID = 1 << 22
# With no patience left, one round reconciles a row, and the next gives its verdict.
_HASTE = {"watch": {"maxRetries": 0, "graceMs": 0, "provisioningStaleMs": 0, "autoReceiptRetryMs": 0}}
_LAST_ROUNDS = 3


class _Dispatcher:
    """One dispatcher that has the case's folder. `given` are the verdicts that it has given, by wid."""

    def __init__(self, opening: dict[str, Any], pid: int) -> None:
        self.me = Process(pid)
        self.now: int = opening["now"]
        self.liveness: dict[str, str] = opening["liveness"]
        self.watch: dict[str, Any] = {}
        self.given: set[str] = set()


class ProfileWitness(Witness):
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._observer = scene.observer
        self._declares = scene.port.declares
        self._dispatchers: dict[Adapter, _Dispatcher] = {}
        self._dead: set[int] = set()
        self._asked_for: set[str] = set()
        self._edited: set[str] = set()
        self._deleted: set[str] = set()  # the wids and sessions of which a deletion has been asked
        self._abandoned: set[str] = set()  # PROVISIONING rows that no spawn is at work on
        self._uncancelled: set[str] = set()
        self._starts: defaultdict[tuple[str, str], list[str]] = defaultdict(list)  # by wid and count of retries
        self._due: dict[str, Row] = {}
        self._copies = Counter[str]()  # the receipts that the port was told had been accepted
        self._crashes = Counter[str]()
        self._calls_may_time_out = False
        self._unusual_answer_at = 0.0

    def sent(self, exchange: Exchange) -> None:
        op, args, adapter = exchange.op, exchange.args, exchange.adapter
        if op == "dispatcher.open":
            self.killed(adapter)
            if args["dir"] == self._scene.variables["dir"]:
                self._note_abandoned()
                pid = args["pid"] if self._declares("pid") else adapter.greeting.pid
                self._dispatchers[adapter] = _Dispatcher(args, pid)
                self._observer.lock_timeout = 10
                self._configure(self._dispatchers[adapter], args["settings"])
        elif op == "dispatcher.spawn_worker":
            self._asked_for.add(str(args["arguments"].get("wid")).strip())
        elif op == "dispatcher.delete_worker":
            self._deleted.update(str(args["arguments"].get(name)).strip() for name in ("wid", "sessionId"))
        elif op.startswith("registry.") and "wid" in args:  # the case plays another writer, through the port
            self._edited.add(args["wid"])

    def _configure(self, dispatcher: _Dispatcher, settings: dict[str, Any]) -> None:
        watch, lock = (settings.get(name) for name in ("watch", "registryLock"))
        dispatcher.watch |= watch if isinstance(watch, dict) else {}
        if isinstance(lock, dict) and isinstance(timeout := lock.get("timeoutMs"), int):
            self._observer.lock_timeout = min(timeout / 1000, self._observer.lock_timeout or 0)
        self._calls_may_time_out |= "hostTimeoutMs" in settings
        if "workerBase" in settings and settings["workerBase"] != self._scene.variables["dir"]:
            self._dispatchers = {
                adapter: other for adapter, other in self._dispatchers.items() if other is not dispatcher
            }

    def succeeded(self, exchange: Exchange, result: dict[str, Any]) -> None:
        if (dispatcher := self._dispatchers.get(exchange.adapter)) is None:
            return
        match exchange.op:
            case "dispatcher.configure":
                self._configure(dispatcher, exchange.args["settings"])
            case "dispatcher.advance":
                dispatcher.now += exchange.args["ms"]
            case "dispatcher.spawn_worker":
                self._spawn_answered(exchange, result)
            case "dispatcher.delete_worker" if result["ok"]:
                self._deletion_answered(exchange, result)
            case "dispatcher.patrol" if self._was_calm(dispatcher, exchange):
                self._judge_due(dispatcher, exchange.table.rows_mentioning(f"notify={PENDING}"))

    # INV-1 to INV-3

    def excuses(self, breach: Breach) -> bool:
        if breach.requirement == "INV-3":  # a person has removed the recipient since the round judged the row
            return breach.wid in self._edited and breach.after is not None and not breach.after.get("report_to")
        # DSP-42: a deletion marks the row in any way that keeps its wid taken.
        is_marked = breach.before is not None and self._is_deleted(breach.before)
        return is_marked and breach.requirement in ("INV-1", "INV-2")

    def _is_deleted(self, row: Row) -> bool:
        return row.wid in self._deleted or row.get("sess") in self._deleted

    # INV-7

    def _spawn_answered(self, exchange: Exchange, answer: dict[str, Any]) -> None:
        wid, observer = str(exchange.args["arguments"].get("wid")).strip(), self._observer
        if wid in self._edited or wid in self._deleted or not is_safe(wid):
            return
        is_saved = not observer.may_be_unsaved(exchange.sent_at)  # DSP-15
        if answer["ok"]:
            row = observer.table.find(wid)
            is_first_try = is_saved and not (row and row.get("retries") not in (None, "0"))
            started = Acknowledgement("spawn_worker", wid, _STARTED, ["sess"])
            observer.acknowledge(exchange, started if is_first_try else Acknowledgement("spawn_worker", wid))
            brief = self._scene.folder.path(f"workspaces/{wid}/.brief")
            if not (os.path.lexists(brief) or observer.has_had_trouble(exchange.sent_at)) and self._is_plain(brief):
                observer.report([promises.unfinished("spawn_worker", wid, f"the sidecar .brief of {wid} is missing")])
        elif is_saved and str(answer.get("step")).startswith(("sessions.", "workspace.")) and exchange.is_alone:
            observer.acknowledge(exchange, Acknowledgement("spawn_worker", wid, [Status.FAILED]))  # DSP-13

    def _deletion_answered(self, exchange: Exchange, answer: dict[str, Any]) -> None:
        wid, folder, observer = answer.get("wid"), answer.get("dir"), self._observer
        if isinstance(wid, str) and wid not in self._edited and observer.table.find(wid):
            marks = ["deleted"] if self._declares("dispatcher-ledger") else []
            if marks or observer.table.find(wid) == exchange.table.find(wid):
                observer.acknowledge(exchange, Acknowledgement("delete_worker", wid, TERMINAL, marks))
        if isinstance(folder, str) and os.path.lexists(folder):
            observer.report([promises.unfinished("delete_worker", str(wid), "the session's folder is still there")])

    def _is_plain(self, path: Path) -> bool:
        """Whether no case has put an obstacle at a path or on the way to it, such as a link or a closed folder."""
        base = self._scene.folder.path(".")
        for folder in [folder for folder in path.parents if base in folder.parents and os.path.lexists(folder)]:
            if folder.is_symlink() or not folder.is_dir() or folder.stat().st_mode & 0o700 != 0o700:
                return False
        return not os.path.lexists(path) or (
            path.is_file() and not path.is_symlink() and bool(path.stat().st_mode & 0o400)
        )

    # INV-4 and INV-5

    def _receipt_in(self, session: str, text: str) -> Receipt | None:
        receipts = {Receipt(*found) for found in _RECEIPT.findall(text)}
        rows = {receipt: self._observer.table.find(receipt.wid) for receipt in receipts}
        meant = [receipt for receipt, row in rows.items() if row and row.get("report_to") == session]
        return meant[0] if len(meant) == 1 else None  # a worker's reason may quote another's receipt

    def called(self, adapter: Adapter, call: Call) -> None:
        if call.op != "dispatcher.prompt" or adapter not in self._dispatchers:
            return
        observer, session = self._observer, call.args["sessionId"]
        if not (receipt := self._receipt_in(session, call.args["text"])):
            self._note_start(session)
        elif (row := observer.table.find(receipt.wid)) and receipt.wid not in self._edited:
            # DSP-25: the FAILED of a retry may be one of the writes that are put off.
            is_put_off = row.status == Status.PROVISIONING and observer.may_be_unsaved()
            if not (is_put_off or self._is_deleted(row)):
                observer.report(promises.untrue_receipt(receipt, row))

    def _note_start(self, session: str) -> None:
        sessions, observer = self._scene.part(Host).sessions, self._observer
        wid, dot, _ = ((session in sessions and sessions[session].title) or "").partition("·")
        if not dot:
            return
        row = observer.table.find(wid)
        twins = [
            name for name, other in sessions.items() if other.running and (other.title or "").startswith(wid + dot)
        ]
        running = [name for name in twins if name != session and name not in self._uncancelled]  # DSP-27
        observer.report(promises.simultaneous_starts(wid, [*running, session], row))
        if row and row.get("sess") in (None, session) and wid not in self._edited:
            starts = self._starts[wid, row.get("retries") or "0"]  # DSP-26: a retry is counted before it is made
            starts.append(session)
            observer.report(promises.repeated_start(wid, starts, row))

    def answered(self, adapter: Adapter, call: Call, outcome: dict[str, Any], is_usual: bool) -> None:
        if not is_usual:
            self._unusual_answer_at = time.monotonic()
        if call.op == "dispatcher.cancel" and "error" in outcome:
            self._uncancelled.add(call.args["sessionId"])
        is_accepted = call.op == "dispatcher.prompt" and outcome.get("result", {}).get("accepted") is True
        if (
            is_accepted
            and adapter.is_running
            and (receipt := self._receipt_in(call.args["sessionId"], call.args["text"]))
        ):
            self._copies[wid := receipt.wid] += 1
            if wid not in self._edited and not self._calls_may_time_out:
                row = self._observer.table.find(wid)
                self._observer.report(promises.repeated_receipt(wid, self._copies[wid], self._crashes[wid], row))

    def killed(self, adapter: Adapter) -> None:
        if self._dispatchers.pop(adapter, None) is None:
            return
        if not adapter.is_running:
            self._dead.add(adapter.greeting.pid)
        self._crashes.update(wid for wid in self._copies if not self._has_marker(wid, FALLBACK_RECEIPT))  # DSP-35
        self._note_abandoned()

    def _note_abandoned(self) -> None:
        if not self._dispatchers:
            self._abandoned.update(row.wid for row in self._observer.table.rows_mentioning(Status.PROVISIONING))

    def edited(self, change: Change) -> None:
        if change.before or change.twins or change.wid in self._asked_for:
            self._edited.add(change.wid)
        elif change.after:
            self._abandoned.add(change.wid)

    # INV-6

    def changed(self, change: Change) -> None:
        wid, before, after, _ = change
        if not (before and after) or is_terminal(before.status) or after.status not in (Status.DONE, Status.FAILED):
            return
        # A spawn that fails has no receipt, since its caller has the answer (DSP-33).
        is_of_round = (
            before.status == Status.RUNNING or wid in self._abandoned or before.get("retries") not in (None, "0")
        )
        if is_of_round and all(each.watch.get("autoReceipt", True) is True for each in self._dispatchers.values()):
            self._due[wid] = after
            if len(self._dispatchers) == 1:
                next(iter(self._dispatchers.values())).given.add(wid)

    def _was_calm(self, dispatcher: _Dispatcher, patrol: Exchange) -> bool:
        """Whether this round was sure to run, and nothing stood in its way."""
        is_undisturbed = patrol.is_alone and not dispatcher.watch.get("enabled") and not self._scene.callbacks.held
        has_had_trouble = self._observer.has_had_trouble(patrol.sent_at) or self._unusual_answer_at >= patrol.sent_at
        return is_undisturbed and not has_had_trouble

    def _judge_due(self, dispatcher: _Dispatcher, noted: list[Row]) -> None:
        """`noted` are rows that may say themselves that their receipt is due (DSP-37)."""
        if dispatcher.watch.get("autoReceipt", True) is not True:
            return
        is_noting = self._declares("dispatcher-ledger")
        pending = {
            row.wid: row for row in noted if is_noting and is_terminal(row.status) and row.get("notify") == PENDING
        }
        for wid, verdict in (pending | self._due).items():
            if self._copies[wid] or self._has_arrived(verdict) or not self._can_be_told(verdict):
                continue
            rows = self._observer.table.rows_of(wid)
            if len(rows) == 1 and (wid in dispatcher.given or (is_noting and self._is_to_finish(dispatcher, rows[0]))):
                self._observer.report(promises.missing_receipt(verdict, rows[0]))

    def _has_arrived(self, row: Row) -> bool:
        return any(f"WORKER_{row.wid}_AUTO_" in prompt.text for prompt in self._scene.part(Host).accepted)

    def _can_be_told(self, row: Row) -> bool:
        wid, recipient, folder = row.wid, row.get("report_to") or "", self._scene.folder
        if wid in self._edited or self._is_deleted(row) or not (is_safe(wid) and self._has_plain_files(wid)):
            return False
        was_told = (
            self._has_marker(wid, OWN_RECEIPT)
            or str(folder.path(f"results/{wid}{FALLBACK_RECEIPT}")) in folder.remembered
        )
        return not was_told and is_deliverable_to(recipient) and recipient in self._scene.part(Host).sessions

    def _has_marker(self, wid: str, marker: str) -> bool:
        return os.path.exists(f"{self._scene.variables['dir']}/results/{wid}{marker}")

    def _has_plain_files(self, wid: str) -> bool:
        """Whether a worker's evidence can be read. Otherwise its row is left alone (ENG-30, DSP-19)."""
        path = self._scene.folder.path
        if not all(self._is_plain(path(name)) for name in (INBOX, f"results/{wid}.md", f"workspaces/{wid}/.brief")):
            return False
        return all(map(self._is_plain, [*path("results").glob(f"{wid}*"), *path(f"workspaces/{wid}").glob(".*")]))

    def _is_to_finish(self, dispatcher: _Dispatcher, row: Row) -> bool:
        """Whether a row is a dispatcher's own, or a dead owner's that it takes over (DSP-29)."""
        takes_over, owner = self._declares("dispatcher-takeover"), owner_of(row)
        if row.get("inst") and row.wid not in self._observer.written_by_port:
            return False  # it may name another machine, where nothing can be proved
        if is_own(row, dispatcher.me):
            return takes_over or not row.get("inst") or not self._observer.other_processes
        if not (takes_over and owner) or dispatcher.liveness.get(str(owner.pid), "dead") != "dead":
            return False
        return owner.pid > _LARGEST_PID or owner.pid in self._dead

    def at_rest(self) -> None:
        for dispatcher in self._dispatchers.values():
            self._judge_due(dispatcher, pending_rows(self._observer.table))

    # INV-9

    def wind_down(self) -> None:
        """Every worker's session is gone from the host, and no grace or retry is left."""
        port, host, before = self._scene.port, self._scene.part(Host), self._observer.table
        recipients = {BOSS, *(row.get("report_to") for row in before.rows)}
        host.sessions = {name: session for name, session in host.sessions.items() if name in recipients}
        if not host.sessions:
            return  # an empty list proves nothing of a dead owner's row (DSP-28)
        for adapter, dispatcher in list(self._dispatchers.items()):
            name = port.name_of(adapter)
            port.request("dispatcher.configure", {"settings": _HASTE}, name)
            for _ in range(_LAST_ROUNDS):
                self._run_round(name, dispatcher)
            if self._is_timed(dispatcher) and self._unended(dispatcher):
                self._outwait_round(name, dispatcher)
        for dispatcher in self._dispatchers.values():
            for row in self._unended(dispatcher):
                self._observer.report(promises.missing_verdict(before.find(row.wid), row))

    def _unended(self, dispatcher: _Dispatcher) -> list[Row]:
        rows = self._observer.table.rows
        return [row for row in rows if not is_terminal(row.status) and self._must_end(dispatcher, row)]

    def _is_timed(self, dispatcher: _Dispatcher) -> bool:
        return bool(dispatcher.watch.get("enabled")) and self._declares("dispatcher-timer")

    def _outwait_round(self, name: str, dispatcher: _Dispatcher) -> None:
        """A timer's round may be pausing in real time between two tries of a receipt, which holds up the next."""

        def has_caught_up() -> bool:
            self._run_round(name, dispatcher)
            return not self._unended(dispatcher)

        with self._scene.transcript.paused():
            eventually(self._scene, has_caught_up)

    def _run_round(self, name: str, dispatcher: _Dispatcher) -> None:
        port, is_timed = self._scene.port, self._is_timed(dispatcher)
        if is_timed:  # it is the port's own timer that has to have outlived the trouble (DSP-53)
            port.request("dispatcher.advance", {"ms": max(1000, dispatcher.watch.get("intervalMs", 30_000))}, name)
        elif self._declares("clock"):
            port.request("dispatcher.advance", {"ms": 1000}, name)
        if not is_timed:
            port.request("dispatcher.patrol", on=name)
        port.settle()

    def _must_end(self, dispatcher: _Dispatcher, row: Row) -> bool:
        started_at = parse_stamp(row.started_at) if row.started_at.endswith("Z") else None
        has_age = self._declares("clock") and started_at is not None and started_at <= dispatcher.now - 3000  # REG-24
        is_judged = row.wid not in self._observer.table.repeated_wids and self._is_to_finish(dispatcher, row)
        # DSP-5: nothing is known of the session of a foreign row that names none.
        has_ended = row.get("sess") not in self._scene.part(Host).sessions and (
            bool(row.get("sess")) or is_own(row, dispatcher.me) or row.status == Status.PROVISIONING
        )
        return has_age and is_judged and has_ended and is_safe(row.wid) and self._has_plain_files(row.wid)
