"""Three targets: reading a file, reading a stamp, and a run of changes by several owners."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from zoneinfo import ZoneInfo

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core.registry.diagnosis import foreign_format
from muster.core.registry.stamps import has_aged, parse_stamp
from muster.core.registry.table import Table
from muster_conformance.fuzz.targets import Action, Check, Example, Setting, Target, perform, without_each
from muster_conformance.profiles.registry.fuzz import inputs
from muster_conformance.profiles.registry.fuzz.reading import Reading
from muster_conformance.profiles.registry.fuzz.writing import Model
from muster_conformance.scenes.scene import CONSTANTS
from muster_conformance.scenes.templates import literal

_ZONES = ["UTC", "Asia/Shanghai", "America/New_York", "Europe/Berlin"]


def targets(setting: Setting) -> list[Target]:
    return [
        Target(
            "read", inputs.tables(setting.corpus).map(_reading), "REG-6", independent=True, share=2, shrink_seconds=1
        ),
        Target("changes", _changes(setting), "REG-43", batch=40, share=2, shrink_seconds=1),
        Target("stamps", _stamps(setting), "REG-21", independent=True, batch=20, share=0.6, shrink_seconds=1),
    ]


def _reading(data: bytes) -> Example:
    return Example(list(Reading(data).checks()), literal(data), lambda: map(_reading, inputs.simpler_tables(data)))


def _stamps(setting: Setting) -> SearchStrategy[Example]:
    zones = sampled_from(_ZONES if setting.has("zones") else _ZONES[:1])
    ages = sampled_from([0, 1, -1, 999, 1000, 599_999, 600_000, 600_001])
    probes = st.lists(st.tuples(inputs.stamps, zones, ages), min_size=12, max_size=30)
    return st.builds(_stamp_example, sampled_from([None] * 7 + ["Asia/Shanghai"]), probes)


def _stamp_example(machine_zone: str | None, probes: list[tuple[str, str, int]]) -> Example:
    checks = [Check({"do": "start", "env": {"TZ": machine_zone}})] if machine_zone else []
    for stamp, zone, age in probes:
        at = parse_stamp(stamp, ZoneInfo(zone))
        if not _is_either(stamp, at, ZoneInfo(zone)):
            now = CONSTANTS["now"] if at is None else at + age
            args = {"stamp": stamp, "zone": zone, "now": now}
            rule = "REG-23" if at is None else "REG-21" if stamp.endswith("Z") else "REG-22"
            needs = ["zones"] * (zone != "UTC")
            checks.append(Check({"do": "registry.age", "args": args, "expect": {"at": at}}, rule, (), needs))
            for limit in 0, 600_000:
                expect = {"reached": has_aged(stamp, now, limit, ZoneInfo(zone))}
                step = {"do": "registry.age", "args": args | {"limit_ms": limit}, "expect": expect}
                checks.append(Check(step, "REG-24", {rule} - {"REG-21"}, needs))
    return Example(checks, None, lambda: [_stamp_example(None, probes)])


def _is_either(stamp: str, at: int | None, zone: ZoneInfo) -> bool:
    """A time before 1970 or at the very end of 9999, or one in the hour that is skipped."""
    if at is None:
        return bool(re.match("0|1[0-8]|19[0-6]", stamp)) and len(stamp) > 1
    if not 86_400_000 <= at < 253_402_200_000_000:
        return not (stamp.endswith("Z") and at >= 0)
    return not stamp.endswith("Z") and f"{datetime.fromtimestamp(at // 1000, zone):%H:%M}" != stamp[11:16]


def _changes(setting: Setting) -> SearchStrategy[Example]:
    """A worker's whole life is drawn at once, since changes drawn one by one would mostly be refused."""
    pids = sampled_from([inputs.ME] * 7 + [inputs.OTHER])
    events = ["finish", "fail"] * 2 + ["retry", "start"] * setting.has("provisioning") + ["stop"] * setting.has("stop")

    def life(wid: str) -> SearchStrategy[tuple[Action, ...]]:
        add = st.tuples(st.just("add"), pids, sampled_from([wid] * 9 + ["", "W\t1", "W1\n"]), inputs.values)
        change = st.tuples(st.just("set_tokens"), pids, st.just(wid), inputs.values)
        move = st.tuples(st.just("move"), pids, st.just(wid), sampled_from(events), inputs.reasons)
        return st.tuples(add, change, move, change | move, move)

    lives = st.lists(inputs.wids.flatmap(life), min_size=1, max_size=3).map(lambda each: list(chain(*each)))
    # Starting an adapter costs as much as a hundred requests, so few runs have a restart.
    restarts = sampled_from([[]] * 29 + [[("restart", "Asia/Shanghai")]])
    actions = st.builds(lambda drawn, restart: drawn[:2] + restart + drawn[2:], lives, restarts)
    tables = inputs.tables(setting.corpus, inputs.changeable_row)
    return st.builds(_run, tables, actions)


def _run(data: bytes, actions: list[Action]) -> Example:
    model = Model(data)
    perform(model, [] if foreign_format(Table(data)) else actions)

    def simpler() -> Iterator[Example]:
        yield from (_run(data, fewer) for fewer in without_each(actions))
        yield from (_run(smaller, actions) for smaller in inputs.simpler_tables(data))

    return Example(model.checks, literal(data) if data else None, simpler)
