"""Short runs. Each draws the circumstances of one operation, and works out what the chapter then fixes."""

from datetime import UTC, datetime
from functools import partial
from pathlib import PurePosixPath
from random import Random
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from muster.core.dispatcher import workers
from muster.core.dispatcher.settings import Settings, changed
from muster.core.registry.stamps import format_stamp
from muster_conformance.fuzz.choices import some
from muster_conformance.fuzz.drafts import NOW, Draft
from muster_conformance.fuzz.targets import Example, Setting
from muster_conformance.profiles.dispatcher.fuzz.model import begin_held
from muster_conformance.profiles.dispatcher.messages import BOSS
from muster_conformance.scenes.scene import TABLE

_ZONES = "UTC", "Asia/Shanghai", "Asia/Kathmandu", "America/St_Johns", "Pacific/Honolulu"
_USAGE = {
    "tokenUsage": "uncachedInputTokens outputTokens cacheReadTokens cacheWriteTokens",
    "contextPressure": "pressureTokens contextWindow",
    "contextBreakdown": "systemTokens toolsTokens messageTokens",
    "sessionStats": "turns steps llmMs toolMs ttftMs ttftSteps decodeMs decodeTokens",
}
# Where a host may keep a log, and where that is once `_LINKS` are resolved.
_LINKS = {"alias": "sessions", "sessions/door": "elsewhere"}
_FOLDERS = {name: name for name in ("sessions", "sessions/a", "sessions/a/b", "sessions/ab", "sessions2/a")}
_FOLDERS |= {"alias/a": "sessions/a", "sessions/door/a": "elsewhere/a"}


def examples(setting: Setting) -> SearchStrategy[Example]:
    return st.randoms(use_true_random=True).map(partial(_draw, setting))


def _draw(setting: Setting, dice: Random) -> Example:
    errand = _Errand(setting, dice)
    dice.choice([errand.configure, errand.race, errand.read_stamps, errand.usage, *[errand.spawn, errand.delete] * 2])()
    return Example(errand.checks)


class _Errand(Draft):
    def __init__(self, setting: Setting, dice: Random) -> None:
        super().__init__()
        self.has, self.dice, self.pick = setting.has, dice, dice.choice

    def configure(self) -> None:
        """Settings change, well or badly, while the clock runs. `left` is the time until the timer's next round."""
        settings, left, rounds = Settings(worker_base="/"), 0, 0
        self.do("dispatcher.open")
        self.do("dispatcher.worker", session="running")  # with a row to judge, each round has to ask for the list
        for _ in range(8):
            change = self._change(msgspec.to_builtins(settings.watch))
            if self.dice.random() < 0.15:
                spoiled = {"settings": self._spoil(change)}
                self.do("dispatcher.configure", "DSP-3", args=spoiled, refused=["bad-settings"])
                change = {"watch": {}}
            settings = changed(settings, change)
            values = msgspec.to_builtins(settings)
            expect = {name: values[name] for name in ("defaultModel", "token", "watch", "registryLock")}
            del expect["watch"]["recover"]  # a port need not have it
            self.do("dispatcher.configure", "DSP-2", args={"settings": change}, expect={"settings": expect})
            if not left or change["watch"].keys() & {"enabled", "intervalMs"}:
                left = settings.watch.interval_ms
            if self.has("dispatcher-timer"):
                passed = self.pick([left, left, left - 1, left // 2])  # no further: a port may count from either end
                left -= passed
                rounds += settings.watch.enabled and not left
                self.do("dispatcher.advance", args={"ms": passed})
                self.do("settle")
                self.do("calls", "DSP-20", ops=["dispatcher.sessions"], expect=[{}] * rounds)

    def _change(self, watch: dict[str, Any]) -> dict[str, Any]:
        """It never repeats a value of `watch`, since that may or may not replace the timer."""
        enabled = [True, True, False] * self.has("dispatcher-timer")
        drawn = some(self.dice, enabled=enabled, intervalMs=[1, 700, 45_000], graceMs=[0, 5], autoReceipt=[True, False])
        locks = [{"staleMs": 9000}, {"pollMs": 5}]
        others = some(self.dice, defaultModel=["", "m"], token=["", "t"], registryLock=locks)
        return others | {"watch": {name: value for name, value in drawn.items() if value != watch[name]}}

    def _spoil(self, change: dict[str, Any]) -> dict[str, Any]:
        name = self.pick(["graceMs", "maxRetries", "intervalMs", "enabled"])
        wrong: Any = self.pick([-1, 0.5, "1", []])
        bad = self.pick([{name.upper(): 1}, {name: wrong}, {"intervalMs": 0}])
        return change | self.pick([{"watch": change["watch"] | bad}, bad])

    def spawn(self) -> None:
        """With any defaults, over what was left in the worker's folder, and perhaps with the lock busy halfway."""
        defaults = some(self.dice, defaultProvider=["", "", "p"], defaultModel=["", "m"], defaultEffort=["low"])
        given = some(self.dice, provider=["q"], model=["n"], reasoningEffort=["high"], agentPreset=["code", "new"])
        given |= some(self.dice, autoDelete=[True, False], reportTo=["", "session-7"])
        hasty = {"registryLock": {"timeoutMs": 0}, "watch": {"provisioningStaleMs": 0}}
        self.do("dispatcher.open", args={"settings": defaults | hasty})
        links = self._litter()
        is_busy = self.has("lock-file") and self.dice.random() < 0.3

        created = {"sessionId": "session-9", **some(self.dice, agentPreset=["standard", "code"])}
        begin_held(self, "spawn_worker", "create", arguments={"wid": "W1", "brief": "Go.", **given})
        self.do("dispatcher.session", id="session-9", state="blank")
        if is_busy:
            self.do("lock.hold")
        self.do("release", op="dispatcher.create", result=created)
        expect = {"ok": True, "agentPreset": None} | created
        self.do("await", "DSP-15" if is_busy else "DSP-16", request="held", expect=expect)
        if is_busy:
            self.do("lock.release")
            self.do("dispatcher.patrol")
            self.do("registry.table", "DSP-15", rows={"W1": {"status": "RUNNING", "tokens": {"sess": "session-9"}}})

        settings = changed(Settings(worker_base="/"), defaults)
        model = {
            "provider": given.get("provider", settings.default_provider),
            "model": given.get("model", settings.default_model),
            "reasoningEffort": given.get("reasoningEffort", settings.default_effort),
        }
        self.do("calls", "DSP-11", ops=["dispatcher.selectModel"], expect=[model] * all(model.values()))
        if self.has("dispatcher-reports"):
            marker = ["${dir}/results/W1" + workers.OWN_RECEIPT] * bool(given.get("reportTo", BOSS))
            prompt = {"$contains": ["- status: ERR: ", *marker]}
            self.do("dispatcher.prompts", "DSP-18", to="session-9", expect=[prompt])
        self.do("folder", "DSP-9", path="outside", expect=[".brief"])
        self.do("unchanged", "DSP-9", path="outside/.brief")
        if not links:
            flag = {"$not": None} if given.get("autoDelete") else None
            self.do("file", "DSP-19", path="workspaces/W1/.autoDelete", expect=flag)
            self.do("file", "DSP-19", path="workspaces/W1/.retries", expect={"$regex": "0\r?\n?"})

    def _litter(self) -> dict[str, str]:
        """Leaves old sidecars, or else a link in the place of one or of their folder."""
        paths = [f"workspaces/W1/{name}" for name in workers.SIDECARS]
        links: dict[str, str] = self.pick([{}, {}, {"workspaces/W1": "outside"}, {self.pick(paths): "outside/.brief"}])
        old = {path: "1" for path in paths if not links and self.dice.random() < 0.6}
        self.do("write", files={"outside/.brief": "Mine.", **old}, links=links)
        return links

    def delete(self) -> None:
        """Whatever the wid, whoever asks, and wherever the host keeps this log and another."""
        wid, caller = self.pick(["W1", "W1", "W1", "../outside"]), self.pick([BOSS, BOSS, "session-9"])
        mine, other = self.pick([*_FOLDERS, *["sessions/a"] * 6]), self.pick(list(_FOLDERS))
        self.do("dispatcher.open")
        self.do("write", folders=["workspaces", "elsewhere", "sessions"], links=_LINKS)
        self.do("dispatcher.worker", wid=wid, session="absent", tokens={"sess": "session-9", "source": caller})
        self.do("dispatcher.session", id="session-9", log=f"{mine}/log")
        self.do("dispatcher.session", id="session-8", log=f"{other}/other")

        folder, args = PurePosixPath(_FOLDERS[mine]), {"arguments": {"wid": wid}, "caller": caller}
        is_shared = PurePosixPath(_FOLDERS[other]).is_relative_to(folder)
        if wid != "W1":  # its sidecars lie outside, so they are neither read nor removed
            self.do("dispatcher.list_workers", "DSP-9", args={"caller": caller}, expect={"workers": [{"title": wid}]})
            self.do("dispatcher.delete_worker", args=args)
            self.do("file", "DSP-9", path="outside/.brief", expect="Do the job.")
        elif is_shared or not folder.parent.is_relative_to("sessions"):
            self.do("dispatcher.delete_worker", "DSP-44", args=args, expect={"ok": False})
            self.do("file", "DSP-44", path=f"{mine}/log", expect="")
        elif caller == BOSS:
            begin_held(self, "delete_worker", "archive", **args)
            self.do("file", "DSP-42", path=f"{mine}/log", expect="")
            self.do("release", op="dispatcher.archive")
            self.do("await", "DSP-42", request="held", expect={"ok": True, "wid": wid, "tombstoned": True})
            self.do("file", "DSP-42", path=f"{mine}/log", expect=None)
        elif self.has("dispatcher-guards"):
            self.do("dispatcher.delete_worker", "DSP-45", args=args, expect={"ok": False})
            self.do("calls", "DSP-45", expect=[])
        self.do("file", "DSP-44", path=f"{other}/other", expect="")

    def race(self) -> None:
        """While a round waits for its list, another round falls due, or one part of the row is changed."""
        owner, stamp = self.pick(["${pid}", "${other}"]), format_stamp(NOW - 600_000)
        row = {"stamp": stamp, "status": "RUNNING", "sess": "session-W1", "retries": "0", "proc": owner}
        others = {"stamp": "${stamp}", "status": "FAILED", "sess": "session-9", "retries": "1", "proc": "9000003"}
        row |= dict([self.pick(list(others.items()))])
        line = "W1\t{stamp}\t{status}\tproc={proc} sess={sess} retries={retries}\n".format_map(row)
        self.do("dispatcher.open")
        report = self.pick(["none", "ok", "failed"])
        self.do("dispatcher.worker", session="absent", report=report, tokens={"proc": owner})
        begin_held(self, "patrol", "sessions")
        if self.pick([True, False]):
            self.do("dispatcher.patrol", begin="second")
            self.do("settle")
            self.do("calls", "DSP-21", expect=[{"op": "dispatcher.sessions"}])
            self.do("release", op="dispatcher.sessions")
            self.do("await", request="held")
            self.do("await", request="second")
        else:
            self.do("write", files={TABLE: line})
            self.do("release", op="dispatcher.sessions")
            self.do("await", request="held")
            self.do("unchanged", "DSP-30")
            self.do("calls", "DSP-30", ops=["dispatcher.create", "dispatcher.prompt"], expect=[])

    def read_stamps(self) -> None:
        """Silent workers of different ages, in seconds, stamped in UTC or in the dispatcher's zone."""
        zone = self.pick(_ZONES) if self.has("zones") else None
        ages = self.dice.sample([0, 1, 599, 601, 3600, 40_000, 90_000], 5)  # the edge itself is REG-45's
        table = ""
        for age in ages:
            local = datetime.fromtimestamp(NOW // 1000 - age, ZoneInfo(zone) if zone else UTC)
            is_local = zone and self.pick([True, False])
            stamp = f"{local:%Y-%m-%d_%H:%M:%S}" if is_local else format_stamp(NOW - age * 1000)
            table += f"W{age}\t{stamp}\tRUNNING\tproc=${{pid}}\n"
        self.do("dispatcher.open", args={"settings": {"timeZone": zone} if zone else {}})
        self.do("write", files={TABLE: table})
        listed = [{"wid": f"W{age}"} for age in sorted(ages)]
        self.do("dispatcher.list_workers", "DSP-40", args={"arguments": {"all": True}}, expect={"workers": listed})
        self.do("dispatcher.patrol")
        rows = {f"W{age}": {"status": "RUNNING" if age < 600 else "FAILED"} for age in ages}
        self.do("registry.table", "DSP-24", rows=rows)

    def usage(self) -> None:
        """Of sessions of which the host has measured all, some or nothing."""
        self.do("dispatcher.open")
        for number in range(4):
            name, state = f"session-{number}", self.pick(["running", "blank", "idle", "absent"])
            groups = self.dice.sample(list(_USAGE), self.pick([0, 0, 1, 2, 4]))
            values = {group: {key: self.pick([0, 7, 2**40]) for key in _USAGE[group].split()} for group in groups}
            fields = {"projections": {"asOfSeq": number, "values": values}} if values else {}
            self.do("dispatcher.session", id=name, state=state, fields=fields)
            answer = {"ok": True, "sessionId": name, "running": state == "running", "blank": state == "blank"}
            answer |= {"asOfSeq": number if values else None, "usage": dict.fromkeys(_USAGE) | values}
            args = self.pick([{"arguments": {"sessionId": name}}, {"arguments": {}, "caller": name}])
            expect = {"ok": False} if state == "absent" else answer
            self.do("dispatcher.report_usage", "DSP-41", args=args, expect=expect)
