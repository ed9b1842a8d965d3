"""The targets: lock files as other writers may leave them, and races of every shape."""

from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core.lock.holders import Standing, holder_of, may_break
from muster_conformance.fuzz.choices import action
from muster_conformance.fuzz.drafts import Draft, runs
from muster_conformance.fuzz.targets import Check, Example, Setting, Target

# Stand-ins for the oracle, by the variable that the case has in their place.
_PIDS = {"${holder.pid}": "11", "${other}": "12", "${main.pid}": "13", "${0xFF}": "?"}
_STANDINGS: dict[int | None, tuple[Standing, str]] = {
    11: ("alive", "LCK-8"),
    12: ("dead", "LCK-7"),
    13: ("self", "LCK-9"),
    None: ("nobody", "LCK-9"),
}
_STALE_MS = 600_000


_pids = sampled_from(
    [*list(_PIDS)[:3], "", "0", "-1", "-${holder.pid}", "${other}x", "0x${other}", "${0xFF}", "4294967297"]
)
_rests = sampled_from(
    ["\t${now}\tt1\n", "\tnoon\t核对", "\t\tt1,v=2\r\n", "\t1\tt1\tmore\nlines\n", "@1@k3\n", "\n", "\r\n", ""]
)
_ages = sampled_from([0, 2 * _STALE_MS, _STALE_MS // 2, -_STALE_MS])


def targets(setting: Setting) -> list[Target]:
    found = []
    if setting.has("lock-file") and setting.has("lock-settings"):
        leftovers = runs(_Model, actions=st.lists(action("meet", _pids, _rests, _ages), min_size=1))
        found.append(Target("leftovers", leftovers, "LCK-2", batch=30, shrink_seconds=3))
    return [*found, Target("races", _races(setting), "LCK-2", batch=3, shrink_seconds=3)]


class _Model(Draft):
    """One writer meets each lock in turn. It breaks it or gives up, and keeps every row that it has acknowledged."""

    def __init__(self) -> None:
        super().__init__(needs=["lock-file", "lock-settings"])
        self._rows: dict[str, Any] = {}
        self.do("lock.process")

    def meet(self, pid: str, rest: str, age_ms: int) -> None:
        plain = pid + rest
        for variable, stand_in in _PIDS.items():
            plain = plain.replace(variable, stand_in)
        holder, wid = holder_of(plain.encode()), f"W{len(self._rows)}"
        standing, rule = _STANDINGS[holder.process.pid if holder else None]
        features = ["LCK-4"] if holder and not rest.startswith("\t") else []
        is_broken = may_break(standing, "unsaid", age_ms, _STALE_MS)
        self._rows[wid] = {} if is_broken else None

        self.do("lock.hold", content=pid + rest, age_ms=age_ms)
        args = {"wid": wid, "stale_ms": _STALE_MS, "timeout_ms": 1000 * is_broken}
        self.do("lock.add", rule, features, args=args, **({} if is_broken else {"refused": ["lock-timeout"]}))
        self.do("registry.table", "LCK-2", rows=dict(self._rows))
        if is_broken:
            self.do("file", "LCK-12", path="${path}.lock", expect=None)
        else:
            self.do("lock.release", rule, features)


def _races(setting: Setting) -> SearchStrategy[Example]:
    """The seed fixes a race's shape, but not its schedule. So a saved finding may need several runs to fail again."""

    def race(**shape: Any) -> Example:
        needs = ["lock-update"] * (shape["work"] == "counter")
        steps = {"do": "lock.race", **shape}, {"do": "lock.judge"}
        return Example([Check(step, "LCK-2", (), needs) for step in steps], "C\t${stamp}\tRUNNING\tcount=0\n")

    return st.builds(
        race,
        writers=st.integers(2, 4),
        writes=sampled_from([10, 30]),
        work=sampled_from(["rows", "same-rows", *["counter"] * setting.has("lock-update")]),
        kills=st.integers(0, 3),
        pauses=st.integers(0, 4),
        reader=st.booleans(),
    )
