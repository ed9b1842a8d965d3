"""Two targets: lock files as other writers may leave them, and races of every shape."""

from typing import Any, NamedTuple

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core.holders import Standing, holder_of, may_break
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


class _Leftover(NamedTuple):
    pid: str
    rest: str
    age_ms: int


def targets(setting: Setting) -> list[Target]:
    races = Target("races", _races(setting), "LCK-2", batch=3, shrink_seconds=3)
    if not (setting.has("lock-file") and setting.has("lock-settings")):
        return [races]
    leftovers = st.builds(
        _Leftover,
        sampled_from(
            [*list(_PIDS)[:3], "", "0", "-1", "-${holder.pid}", "${other}x", "0x${other}", "${0xFF}", "4294967297"]
        ),
        sampled_from(
            ["\t${now}\tt1\n", "\tnoon\t核对", "\t\tt1,v=2\r\n", "\t1\tt1\tmore\nlines\n", "@1@k3\n", "\n", "\r\n", ""]
        ),
        sampled_from([0, 2 * _STALE_MS, _STALE_MS // 2, -_STALE_MS]),
    )
    return [
        Target("leftovers", st.lists(leftovers, min_size=1).map(_meeting), "LCK-2", batch=30, shrink_seconds=3),
        races,
    ]


def _meeting(leftovers: list[_Leftover]) -> Example:
    """One writer meets each lock in turn. It breaks it or gives up, and keeps every row that it has acknowledged."""
    checks, rows = [Check({"do": "lock.process"})], dict[str, Any]()
    for number, (pid, rest, age_ms) in enumerate(leftovers):
        content = plain = pid + rest
        for variable, stand_in in _PIDS.items():
            plain = plain.replace(variable, stand_in)
        holder = holder_of(plain.encode())
        standing, rule = _STANDINGS[holder.process.pid if holder else None]
        features = ["LCK-4"] if holder and not rest.startswith("\t") else []
        is_broken = may_break(standing, "unsaid", age_ms, _STALE_MS)
        add = {"do": "lock.add", "args": {"wid": f"W{number}", "stale_ms": _STALE_MS, "timeout_ms": 1000 * is_broken}}
        rows[f"W{number}"] = {} if is_broken else None

        checks.append(Check({"do": "lock.hold", "content": content, "age_ms": age_ms}))
        checks.append(Check(add if is_broken else add | {"refused": ["lock-timeout"]}, rule, features))
        checks.append(Check({"do": "registry.table", "rows": dict(rows)}, "LCK-2"))
        released = {"do": "file", "path": "${path}.lock", "expect": None}
        checks.append(Check(released, "LCK-12") if is_broken else Check({"do": "lock.release"}, rule, features))
    return Example([check._replace(needs=["lock-file", "lock-settings"]) for check in checks])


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
