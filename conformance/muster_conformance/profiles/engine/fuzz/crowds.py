"""Calls of `spawn_worker` whose wids are nearly or wholly the same, in turn or at once."""

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core.registry.wids import is_safe
from muster_conformance.fuzz.choices import action, flag, mostly
from muster_conformance.fuzz.drafts import Draft, runs
from muster_conformance.fuzz.targets import Example


def examples() -> SearchStrategy[Example]:
    joints = sampled_from(["", "", "_", "-", ".", "/", " ", "账", "目"])
    wids = st.tuples(sampled_from("WWWw"), joints, sampled_from("112")).map("".join)
    spawns = st.lists(action("spawn", wids, flag), min_size=2, max_size=6)
    # A refusal may end the case, so the wids that must be accepted come first.
    ordered = spawns.map(lambda drawn: sorted(drawn, key=lambda spawn: not is_safe(spawn[1])))
    return runs(_Model, sampled_from(["host", "ws/主机", "my chat"]), mostly, actions=ordered)


class _Model(Draft):
    """The case has passed as soon as the port refuses a host or a wid that it is free to refuse."""

    def __init__(self, host: str, has_file: bool) -> None:
        super().__init__()
        self._taken: set[str] = set()
        self._is_odd_host = len(host.split()) > 1
        self._rule = "ENG-12" if self._is_odd_host else "ENG-14" if has_file else "ENG-41"
        args = {"host": host} | ({} if has_file else {"path": None})
        self.do("engine.open", args=args, **({"or_refused": ["bad-value"]} if self._is_odd_host else {}))
        self.do("engine.session", save={"boss": "id"})

    def spawn(self, wid: str, is_doubled: bool) -> None:
        given = {"wid": wid, "brief": "Go.", "report_to": "${boss}"}
        may_refuse = self._is_odd_host or not is_safe(wid) or any(_clash(wid, other) for other in self._taken)
        if wid in self._taken:
            self.do("engine.spawn", "ENG-11", input=given, expect={"ok": False, "step": "validate"})
        elif is_doubled and not may_refuse:
            self._race(given)
        else:
            self.do("engine.spawn", "ENG-10", input=given, or_refused=may_refuse)
        self._taken.add(wid)
        total = len(self._taken)
        self.do("engine.status", self._rule, expect={"total": total, "by_status": {"DONE": total}})
        self.do("calls", "ENG-11", expect=[{}] * total)
        self.do("folder", "ENG-23", path="results", expect=[{"$regex": r".*\.md"}] * total)

    def _race(self, given: dict[str, str]) -> None:
        first, second = (f"{which} {given['wid']}" for which in ("first", "second"))
        for name in first, second:
            self.do("engine.tool", args={"name": "spawn_worker", "input": given}, begin=name)
        self.do("await", request=first, save={"won": "output.ok"})
        self.do("await", "ENG-11", request=second, expect={"output": {"ok": {"$not": "${won}"}}})
        self.do("settle")


def _clash(one: str, other: str) -> bool:
    shorter, longer = sorted([f"{one.lower()}-", f"{other.lower()}-"], key=len)
    return longer.startswith(shorter)
