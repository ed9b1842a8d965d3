"""The models: lock files as other writers may leave them, and races of every shape."""

from typing import Any, Literal

from muster.core.lock.holders import Standing, holder_of, may_break
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import PATH, Model
from muster_conformance.profiles.lock.messages import Add
from muster_conformance.profiles.lock.steps.files import Hold, Release
from muster_conformance.profiles.lock.steps.processes import Bystander
from muster_conformance.profiles.lock.steps.races import JudgeHistory, Race
from muster_conformance.profiles.registry.steps import CheckTable
from muster_conformance.scenes.templates import fill
from muster_conformance.steps.files import CheckFile

# The core is shown these numbers where the case has variables.
_STAND_INS = {"holder.pid": "11", "other": "12", "main.pid": "13", "now": "0"}
_STANDINGS: dict[int | None, tuple[Standing, str]] = {
    11: ("alive", "LCK-8"),
    12: ("dead", "LCK-7"),
    13: ("self", "LCK-9"),
    None: ("nobody", "LCK-9"),
}
_PIDS = ["${holder.pid}", "${other}", "${main.pid}"]
_NOT_PIDS = ["", "0", "-1", "-${holder.pid}", "${other}x", "0x${other}", "${0xFF}", "4294967297"]
_RESTS = ["\t${now}\tt1\n", "\tnoon\t核对", "\t\tt1,v=2\r\n", "\t1\tt1\tmore\nlines\n", "@1@k3\n", "\n", "\r\n", ""]
_STALE_MS = 600_000


class Leftovers(Model):
    """One writer meets each lock in turn. It breaks it or gives up, and keeps every row that it has acknowledged."""

    rule = "LCK-2"
    needs = ("lock-file", "lock-settings")

    def run(self, draw: Draw) -> None:
        self._rows: dict[str, Any] = {}
        self.do(Bystander())
        for each in draw.several(1, 8):
            self.meet_a_lock(each)

    def meet_a_lock(self, draw: Draw) -> None:
        pid, rest = draw.pick(_PIDS + _NOT_PIDS), draw.pick(_RESTS)
        age_ms = draw.pick([0, 2 * _STALE_MS, _STALE_MS // 2, -_STALE_MS])
        holder = holder_of(fill(pid + rest, _STAND_INS).encode(errors="replace"))
        standing, rule = _STANDINGS[holder.process.pid if holder else None]
        features = ["LCK-4"] if holder and not rest.startswith("\t") else []
        wid = f"W{len(self._rows)}"

        self.do(Hold(content=pid + rest, age_ms=age_ms))
        if may_break(standing, "unsaid", age_ms, _STALE_MS):
            self._rows[wid] = {}
            self.ask(Add(path=PATH, wid=wid, stale_ms=_STALE_MS, timeout_ms=1000), rule, features)
            self.do(CheckFile(path=f"{PATH}.lock", expect=None), "LCK-12")
        else:
            self._rows[wid] = None
            add = Add(path=PATH, wid=wid, stale_ms=_STALE_MS, timeout_ms=0)
            self.ask(add, rule, features, refused=["lock-timeout"])
            self.do(Release(), rule, features)
        self.do(CheckTable(rows=dict(self._rows)), "LCK-2")


class Races(Model):
    """The seed fixes a race's shape, but not its schedule. So a saved finding may need several runs to fail again."""

    rule = "LCK-2"

    def run(self, draw: Draw) -> None:
        works: dict[Literal["rows", "same-rows", "counter"], float]
        works = {"rows": 1, "same-rows": 1, "counter": 1 if self.has("lock-update") else 0}
        race = Race(
            writers=2 + draw.below(3),
            writes=draw.pick([10, 30]),
            work=draw.weighted(works),
            kills=draw.below(4),
            pauses=draw.below(5),
            reader=draw.chance(),
        )
        self.table = "C\t${stamp}\tRUNNING\tcount=0\n"
        self.do(race, needs=["lock-update"] if race.work == "counter" else [])
        self.do(JudgeHistory())


MODELS = [Leftovers, Races]
