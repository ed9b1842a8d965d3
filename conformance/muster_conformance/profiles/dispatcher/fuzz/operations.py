"""Short examples. Each draws the circumstances of one operation, and checks what the chapter then fixes."""

from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from muster.core.dispatcher import listing, messages, workers
from muster.core.dispatcher.judgements import Evidence
from muster.core.dispatcher.settings import changed
from muster.core.dispatcher.targets import check_folder
from muster.core.engine.deliverables import NOTHING
from muster.core.registry.stamps import format_stamp
from muster.core.registry.table import Table
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import NOW, refusal_of, variable
from muster_conformance.profiles.dispatcher import messages as m
from muster_conformance.profiles.dispatcher.fuzz.model import DispatcherModel
from muster_conformance.profiles.dispatcher.steps.workers import AddWorker, CheckPrompts, Report, SetSession, State
from muster_conformance.profiles.lock.steps.files import Hold, Release
from muster_conformance.profiles.registry.steps import CheckTable
from muster_conformance.scenes.variables import TABLE
from muster_conformance.steps.callbacks import CheckCalls
from muster_conformance.steps.files import CheckFile, CheckFolder, Unchanged, Write
from muster_conformance.steps.requests import Await, Settle

_ZONES = "UTC", "Asia/Shanghai", "Asia/Kathmandu", "America/St_Johns", "Pacific/Honolulu"
_STATES: list[State] = ["idle", "running", "blank", "absent"]
_REPORTS: list[Report] = ["none", "ok", "failed"]
_USAGE = {
    "tokenUsage": ["uncachedInputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"],
    "contextPressure": ["pressureTokens", "contextWindow"],
    "contextBreakdown": ["systemTokens", "toolsTokens", "messageTokens"],
    "sessionStats": ["turns", "steps", "llmMs", "toolMs", "ttftMs", "ttftSteps", "decodeMs", "decodeTokens"],
}
# Where a host may keep a log, and where that is once `_LINKS` are resolved.
_LINKS = {"alias": "sessions", "sessions/door": "elsewhere"}
_FOLDERS = {name: name for name in ("sessions/a", "sessions/ab", "sessions/a/b", "sessions", "sessions2/a")}
_FOLDERS |= {"alias/a": "sessions/a", "sessions/door/a": "elsewhere/a"}


class Changes(DispatcherModel):
    """Settings change, well or badly, while the clock runs."""

    share = 0.5

    def run(self, draw: Draw) -> None:
        until_round, rounds = 0, 0
        self.open({})
        self.do(AddWorker(session="running"))  # with a row to judge, each round has to ask for the list
        for each in draw.several(8, 8):
            change = self._change(each)
            if each.chance(0.15):
                self.ask(m.Configure(settings=self._spoil(each, change)), "DSP-3", refused=["bad-settings"])
                change = {"watch": {}}
            self.settings = changed(self.settings, change)
            values = msgspec.to_builtins(self.settings)
            expect = {name: values[name] for name in ("defaultModel", "token", "watch", "registryLock")}
            del expect["watch"]["recover"]  # a port need not have it
            self.ask(m.Configure(settings=change), "DSP-2", expect={"settings": expect})
            if not until_round or change["watch"].keys() & {"enabled", "intervalMs"}:
                until_round = self.settings.watch.interval_ms
            if self.has("dispatcher-timer"):
                # The clock goes no further than that, since a port may count from either end of a round.
                passed = each.pick([until_round, until_round, until_round - 1, until_round // 2])
                until_round -= passed
                if self.settings.watch.enabled and not until_round:
                    rounds += 1
                self.ask(m.Advance(ms=passed))
                self.do(Settle())
                self.do(CheckCalls(ops=["dispatcher.sessions"], expect=[{}] * rounds), "DSP-20")

    def _change(self, draw: Draw) -> dict[str, Any]:
        """Draws a change that repeats no value of `watch`, since that may or may not replace the timer."""
        watch = msgspec.to_builtins(self.settings.watch)
        enabled = [True, True, False] if self.has("dispatcher-timer") else []
        drawn = draw.some(enabled=enabled, intervalMs=[1, 700, 45_000], graceMs=[0, 5], autoReceipt=[True, False])
        locks = [{"staleMs": 9000}, {"pollMs": 5}]
        others: dict[str, Any] = draw.some(defaultModel=["", "m"], token=["", "t"], registryLock=locks)
        return others | {"watch": {name: value for name, value in drawn.items() if value != watch[name]}}

    def _spoil(self, draw: Draw, change: dict[str, Any]) -> dict[str, Any]:
        name = draw.pick(["graceMs", "maxRetries", "intervalMs", "enabled"])
        wrong: Any = draw.pick([-1, 0.5, "1", []])
        bad = draw.pick([{name.upper(): 1}, {name: wrong}, {"intervalMs": 0}])
        return change | draw.pick([{"watch": change["watch"] | bad}, bad])


class Spawns(DispatcherModel):
    """A spawn with any defaults, over what was left in the worker's folder, and perhaps with the lock busy halfway."""

    def run(self, draw: Draw) -> None:
        defaults = draw.some(defaultProvider=["", "", "p"], defaultModel=["", "m"], defaultEffort=["low"])
        arguments: dict[str, Any] = {"wid": "W1", "brief": "Go."}
        arguments |= draw.some(provider=["q"], model=["n"], reasoningEffort=["high"], agentPreset=["code", "new"])
        arguments |= draw.some(autoDelete=[True, False], reportTo=["", "session-7"])
        self.open({**defaults, "registryLock": {"timeoutMs": 0}, "watch": {"provisioningStaleMs": 0}})
        worker, has_link = self.worker(arguments), self._litter(draw.part())
        is_busy = self.has("lock-file") and draw.chance(0.3)

        created = {"sessionId": "session-9", **draw.some(agentPreset=["standard", "code"])}
        self.begin_held(m.SpawnWorker(arguments=arguments), "create")
        self.do(SetSession(id="session-9", state="blank"))
        if is_busy:
            self.do(Hold())
        self.end_held("create", "DSP-15" if is_busy else "DSP-16", created, ok=True, **{"agentPreset": None} | created)
        if is_busy:
            self.do(Release())
            self.ask(m.Patrol())
            self.do(CheckTable(rows={"W1": {"status": "RUNNING", "tokens": {"sess": "session-9"}}}), "DSP-15")

        model = {"provider": worker.provider, "model": worker.model, "reasoningEffort": worker.effort}
        self.do(CheckCalls(ops=["dispatcher.selectModel"], expect=[model] if worker.has_model else []), "DSP-11")
        if self.has("dispatcher-reports"):
            marker = ["${dir}/results/W1" + workers.OWN_RECEIPT] if worker.recipient else []
            self.do(CheckPrompts(to="session-9", expect=[{"$contains": ["- status: ERR: ", *marker]}]), "DSP-18")
        self.do(CheckFolder(path="outside", expect=[".brief"]), "DSP-9")
        self.do(Unchanged(path="outside/.brief"), "DSP-9")
        if not has_link:
            flag = {"$not": None} if worker.auto_delete else None
            self.do(CheckFile(path="workspaces/W1/.autoDelete", expect=flag), "DSP-19")
            self.do(CheckFile(path="workspaces/W1/.retries", expect={"$regex": "0\r?\n?"}), "DSP-19")

    def _litter(self, draw: Draw) -> bool:
        """Leaves old sidecars, or else a link in the place of one or of their folder. Tells whether it was a link."""
        paths = [f"workspaces/W1/{name}" for name in workers.SIDECARS]
        links: dict[str, str] = draw.pick([{}, {}, {"workspaces/W1": "outside"}, {draw.pick(paths): "outside/.brief"}])
        old = {path: "1" for path in paths if not links and draw.chance(0.6)}
        self.do(Write(files={"outside/.brief": "Mine.", **old}, links=links))
        return bool(links)


class Deletions(DispatcherModel):
    """A deletion, whatever the wid, whoever asks, and wherever the host keeps this log and another."""

    def run(self, draw: Draw) -> None:
        wid, caller = draw.weighted({"W1": 3, "../outside": 1}), draw.weighted({m.BOSS: 2, "session-9": 1})
        mine, other = draw.weighted(dict.fromkeys(_FOLDERS, 1) | {"sessions/a": 7}), draw.pick(list(_FOLDERS))
        self.open({})
        self.do(Write(folders=["workspaces", "elsewhere", "sessions"], links=_LINKS))
        self.do(AddWorker(wid=wid, session="absent", tokens={"sess": "session-9", "source": caller}))
        self.do(SetSession(id="session-9", log=f"{mine}/log"))
        self.do(SetSession(id="session-8", log=f"{other}/other"))

        delete = m.DeleteWorker(arguments={"wid": wid}, caller=caller)
        if wid != "W1":  # its sidecars lie outside, so they are neither read nor removed
            self.ask(m.ListWorkers(caller=caller), "DSP-9", expect={"workers": [{"title": wid}]})
            self.ask(delete)
            self.do(CheckFile(path="outside/.brief", expect="Do the job."), "DSP-9")
        elif refusal_of(check_folder, _FOLDERS[mine], "sessions", [f"{_FOLDERS[other]}/other"]):
            self.ask(delete, "DSP-44", expect={"ok": False})
            self.do(CheckFile(path=f"{mine}/log", expect=""), "DSP-44")
        elif caller == m.BOSS:
            self.begin_held(delete, "archive")
            self.do(CheckFile(path=f"{mine}/log", expect=""), "DSP-42")
            self.end_held("archive", "DSP-42", ok=True, wid=wid, tombstoned=True)
            self.do(CheckFile(path=f"{mine}/log", expect=None), "DSP-42")
        elif self.has("dispatcher-guards"):
            self.ask(delete, "DSP-45", expect={"ok": False})
            self.do(CheckCalls(expect=[]), "DSP-45")
        self.do(CheckFile(path=f"{other}/other", expect=""), "DSP-44")


class Races(DispatcherModel):
    """While a round waits for its list, another round falls due, or one part of the row is changed."""

    share = 0.4

    def run(self, draw: Draw) -> None:
        owner, stamp = draw.pick([variable("pid"), variable("other")]), format_stamp(NOW - 600_000)
        self.open({})
        self.do(AddWorker(session="absent", report=draw.pick(_REPORTS), tokens={"proc": owner}))
        self.begin_held(m.Patrol(), "sessions")
        if draw.chance():
            self.ask(m.Patrol(), begin="second")
            self.do(Settle())
            self.do(CheckCalls(expect=[{"op": "dispatcher.sessions"}]), "DSP-21")
            self.end_held("sessions")
            self.do(Await(request="second"))
        else:
            row = {"stamp": stamp, "status": "RUNNING", "sess": "session-W1", "retries": "0", "proc": owner}
            others = {"stamp": "${stamp}", "status": "FAILED", "sess": "session-9", "retries": "1", "proc": "9000003"}
            part = draw.pick(list(row))
            row[part] = others[part]
            line = "W1\t{stamp}\t{status}\tproc={proc} sess={sess} retries={retries}\n".format(**row)
            self.do(Write(files={TABLE: line}))
            self.end_held("sessions")
            self.do(Unchanged(), "DSP-30")
            self.do(CheckCalls(ops=["dispatcher.create", "dispatcher.prompt"], expect=[]), "DSP-30")


class Stamps(DispatcherModel):
    """Silent workers of different ages, in seconds, stamped in UTC or in the dispatcher's zone."""

    share = 0.3

    def run(self, draw: Draw) -> None:
        name = draw.pick(_ZONES) if self.has("zones") else None
        zone, lines = ZoneInfo(name) if name else UTC, {}
        for each in draw.several(5, 8):
            age = each.pick([0, 1, 599, 601, 3600, 40_000, 90_000])
            local = f"{datetime.fromtimestamp(NOW // 1000 - age, zone):%Y-%m-%d_%H:%M:%S}"
            stamp = local if name and each.chance() else format_stamp(NOW - age * 1000)
            lines[age] = f"W{age}\t{stamp}\tRUNNING\tproc=${{pid}}\n"
        self.open({"timeZone": name} if name else {})
        self.do(Write(files={TABLE: "".join(lines.values())}))

        table = Table("".join(lines.values()).encode())
        listed = [{"wid": row.wid} for row in listing.shown_rows(table, messages.ListWorkers(all=True), None, {}, zone)]
        self.ask(m.ListWorkers(arguments={"all": True}), "DSP-40", expect={"workers": listed})
        self.ask(m.Patrol())
        evidence = Evidence(table, {}, self.settings.watch, NOW, zone)
        rows = {row.wid: {"status": str(evidence.judge(row, "own", NOTHING, {}).status)} for row in table.rows}
        self.do(CheckTable(rows=rows), "DSP-24")


class Usage(DispatcherModel):
    """Sessions of which the host has measured all, some or nothing."""

    share = 0.2

    def run(self, draw: Draw) -> None:
        self.open({})
        for number, each in enumerate(draw.several(4, 4)):
            name, state = f"session-{number}", each.pick(_STATES)
            groups = [group for group in _USAGE if each.chance()] if each.chance(0.6) else []
            values = {group: {key: each.pick([0, 7, 2**40]) for key in _USAGE[group]} for group in groups}
            fields = {"projections": {"asOfSeq": number, "values": values}} if values and state != "absent" else {}
            self.do(SetSession(id=name, state=state, fields=fields))
            answer = {"ok": True, "sessionId": name, "running": state == "running", "blank": state == "blank"}
            answer |= {"asOfSeq": number if values else None, "usage": dict.fromkeys(_USAGE) | values}
            request = each.pick([m.ReportUsage(arguments={"sessionId": name}), m.ReportUsage(caller=name)])
            self.ask(request, "DSP-41", expect={"ok": False} if state == "absent" else answer)
