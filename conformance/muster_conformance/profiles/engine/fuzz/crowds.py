"""Calls of `spawn_worker` whose wids are nearly or wholly the same, in turn or at once."""

from muster.core.registry.table import Table
from muster.core.registry.wids import TakenWids, is_safe
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import NOW, PATH, Model, refusal_of, variable
from muster_conformance.profiles.engine import messages as m
from muster_conformance.profiles.engine.steps import AskStatus, CheckPrivacy, Spawn
from muster_conformance.steps.callbacks import CheckCalls
from muster_conformance.steps.files import CheckFolder, Write
from muster_conformance.steps.requests import Await, Settle

_JOINTS = ["", "", "_", "-", ".", "/", " ", "账", "目"]


def _wid(draw: Draw) -> str:
    return draw.pick("WWWw") + draw.pick(_JOINTS) + draw.pick("112")


class Crowds(Model):
    """The case has passed as soon as the port refuses a host or a wid that it is free to refuse."""

    rule = "ENG-10"
    share = 0.5

    def run(self, draw: Draw) -> None:
        host, path = draw.pick(["host", "ws/主机", "my chat"]), None if draw.chance(0.2) else PATH
        rule = "ENG-12" if " " in host else "ENG-14" if path else "ENG-41"
        opening = m.Open(path=path, dir=variable("dir"), pid=variable("pid"), now=NOW, host=host)
        self.ask(opening, or_refused=["bad-value"] if " " in host else [])
        self.do(Write(folders=["results"] if draw.chance() else []))
        self.ask(m.MakeSession(), save={"boss": "id"})
        spawns = [(_wid(each), each.chance()) for each in draw.several(2, 6)]
        taken, accepted = TakenWids(Table(), []), set[str]()
        # A refusal may end the case, so the wids that must be accepted come first.
        for wid, is_doubled in sorted(spawns, key=lambda spawn: not is_safe(spawn[0])):
            given = {"wid": wid, "brief": "Go.", "report_to": "${boss}"}
            may_refuse = refusal_of(taken.take, wid) is not None or " " in host
            if wid in accepted:
                self.do(Spawn(input=given, expect={"ok": False, "step": "validate"}), "ENG-11")
            elif is_doubled and not may_refuse:
                self._race(m.CallTool(name="spawn_worker", input=given), f"first {wid}", f"second {wid}")
            else:
                self.do(Spawn(input=given, or_refused=may_refuse))
            accepted.add(wid)
            self.do(AskStatus(expect={"total": len(accepted), "by_status": {"DONE": len(accepted)}}), rule)
            self.do(CheckCalls(expect=[{}] * len(accepted)), "ENG-11")
            self.do(CheckFolder(path="results", expect=[{"$regex": r".*\.md"}] * len(accepted)), "ENG-23")
        if accepted:
            self.do(CheckPrivacy(), "ENG-53")

    def _race(self, spawn: m.CallTool, first: str, second: str) -> None:
        self.ask(spawn, begin=first)
        self.ask(spawn, begin=second)
        self.do(Await(request=first, save={"won": "output.ok"}))
        self.do(Await(request=second, expect={"output": {"ok": {"$not": "${won}"}}}), "ENG-11")
        self.do(Settle())
