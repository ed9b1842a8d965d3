"""A folder as crashes and other programs might leave it, and what an engine must make of it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core.decisions import Rule
from muster.core.engine.deliverables import Delivery, read_report, reports_by_wid, weigh
from muster.core.engine.verdicts import age_of, judge
from muster.core.registry.row import Row, Status
from muster_conformance.fuzz.choices import flag, mostly
from muster_conformance.fuzz.drafts import NOW, Draft
from muster_conformance.fuzz.targets import Check, Example, Setting, without_each
from muster_conformance.profiles.engine.fuzz.model import ENDINGS, GRACE_MS, STATUS_AFTER
from muster_conformance.scenes.templates import literal

_DEFAULT_GRACE_MS = 600_000
_DAY_MS = 86_400_000
_TIMES = ["11:59:00", "11:59:01", "12:00:01", "11:50:00", "11:50:01"]
# The tokens that give a row each kind of owner.
_OWNERS = {
    "own": "proc=${pid}",
    "dead": "proc=${other} host=host",
    "alive": "proc=1 driven=yes lease=1@1767225600",
    "unknown": "proc=9000004",
    "nobody": "",
    "sibling": "proc=${pid} host=elsewhere",
    "dead-sibling": "proc=${other} host=elsewhere",
}
# The content of a report, and the requirement on which reading it leans. None stands for a folder.
_CONTENTS = {
    "Notes.\n": None,
    "# W\n- status: OK\n": None,
    "# W\n- status: ERR: no quota\n": "ENG-28",
    "## Log\n- status: ERR\n": "ENG-28",
    "\ufeff- status: ERR\r\n": "ENG-29",
    "- Status:failed\n": "ENG-29",
    "": "ENG-27",
    None: "ENG-27",
}


class _Line(NamedTuple):
    wid: str
    stamp: str
    status: Status
    owner: str
    number: int | None  # of its session. With None, it names the host's.

    def __str__(self) -> str:
        session = "host" if self.number is None else f"session-{self.number}"
        return f"{self.wid}\t{self.stamp}\t{self.status}\tsess={session} {_OWNERS[self.owner]}\n"


class _Settings(NamedTuple):
    switch: str | None
    grace_ms: int | None
    logs: bool


def examples(setting: Setting) -> SearchStrategy[Example]:
    wids = sampled_from(["W1", "W10", "W1-a", "W2", "W_1", "job-7", "job-70"])
    stamps = sampled_from([f"2026-03-01_{time}Z" for time in _TIMES] + ["yesterday"])
    statuses = sampled_from([Status.RUNNING] * 5 + [Status.DONE])
    kinds = [kind for kind in _OWNERS if kind != "unknown" or setting.has("liveness")]
    owners = sampled_from(["own", "dead"] * 3 + kinds)
    line = st.builds(_Line, wids, stamps, statuses, owners, sampled_from([*range(13), None, None]))
    unique = (lambda each: each.wid, lambda each: each.number)
    lines = sampled_from([0, 4, 5, 6]).flatmap(
        lambda least: st.lists(line, min_size=least, max_size=7, unique_by=unique)
    )
    names = st.tuples(wids, sampled_from(ENDINGS)).map("".join)
    files = st.dictionaries(names, sampled_from(list(_CONTENTS)), min_size=5, max_size=16)
    listable = mostly.flatmap(lambda can_be_listed: files if can_be_listed else st.none())
    switches, graces = sampled_from(["1"] * 4 + [None, "0", "true"]), sampled_from([GRACE_MS, None])
    logs = flag if setting.has("watchdog-logs") else st.just(False)
    return st.builds(_example, lines, listable, st.builds(_Settings, switches, graces, logs))


def _example(lines: list[_Line], files: dict[str, str | None] | None, settings: _Settings) -> Example:
    """With None for `files`, the results folder cannot be listed."""
    contents = files or {}
    written = {f"results/{name}": literal(text) for name, text in contents.items() if text is not None}
    folders = [f"results/{name}" for name, text in contents.items() if text is None]
    liveness = {"9000004": "unknown"} if any(line.owner == "unknown" for line in lines) else {}
    highest = max((line.number for line in lines if line.number is not None), default=-1)
    draft = Draft(needs=["liveness"] * bool(liveness) + ["watchdog-logs"] * settings.logs)
    draft.do("write", files={"results": "A file."} if files is None else written, folders=folders)
    draft.do("engine.open", args={"grace_ms": settings.grace_ms, "logs": settings.logs, "liveness": liveness})
    draft.do("unchanged", "ENG-42")
    draft.checks += map(_visibility, lines)
    draft.do("engine.session", "ENG-43" if highest >= 0 else "ENG-1", expect={"id": _above(highest)})
    draft.do("engine.recover", args={"switch": settings.switch})
    draft.do("engine.tick")
    reports, logged = reports_by_wid(contents, [line.wid for line in lines]), []
    for line in lines:
        texts = [contents[name] for name in reports.get(line.wid, [])]
        found = "unknown" if files is None else weigh([read_report("", (t or "").encode()) for t in texts]).outcome
        draft.checks.append(_verdict(line, found, settings, [_CONTENTS[text] for text in texts]))
        if line.owner == "own" and line.status == Status.RUNNING:
            logged += [line.wid] * (_rule(line, found, NOW + _DAY_MS, settings).then in STATUS_AFTER)
    draft.do("engine.clock", args={"now": NOW + _DAY_MS})
    draft.do("engine.tick")
    draft.do("settle")
    if any(line.number is None for line in lines):
        draft.do("engine.send", "ENG-49", target="host")
    if settings.logs and logged:
        draft.do("file", "ENG-37", path="watcher.log", expect={"$contains": logged})

    def simpler() -> Iterator[Example]:
        yield from (_example(fewer, files, settings) for fewer in without_each(lines))
        yield from (_example(lines, dict(fewer), settings) for fewer in without_each(list(contents.items())))

    return Example(draft.checks, "".join(map(str, lines)) or None, simpler)


def _above(number: int) -> Any:
    spent = [f"session-{lower}" for lower in range(number + 1)]
    return {"$not": {"$any": spent}} if spent else "session-0"


def _visibility(line: _Line) -> Check:
    asking = {"do": "engine.status", "wid": line.wid}
    hidden = asking | {"expect": {"ok": False, "step": "lookup"}}
    stopping = {"do": "engine.tool", "args": {"name": "stop_worker", "input": {"wid": line.wid}}}
    if line.owner == "own":
        return Check(asking | {"expect": {"worker": {"inherited": {"$not": True}}}}, "ENG-14")
    if line.number is None:
        return Check(hidden, "ENG-42")
    if line.owner in ("dead", "nobody"):
        return Check(asking | {"expect": {"worker": {"inherited": True}}}, "ENG-42")
    if line.owner == "alive":
        return Check(hidden, "ENG-44", needs=["careful-adoption"])
    refused = Check(stopping | {"expect": {"output": {"step": "lookup"}}}, "ENG-16", needs=["stop-worker"])
    return refused if line.owner == "unknown" else Check(hidden, "ENG-14")


def _rule(line: _Line, found: Delivery, now: int, settings: _Settings) -> Rule:
    age = age_of(Row.of(line.wid, line.stamp, line.status, ""), now, settings.grace_ms or _DEFAULT_GRACE_MS)
    return judge("own" if line.owner == "own" else "dead", "absent", found, age, "no-brief", line.owner != "own")


def _verdict(line: _Line, found: Delivery, settings: _Settings, leans_on: list[str | None]) -> Check:
    is_recovered = line.owner == "dead" and settings.switch == "1"
    status, requirement = line.status, "ENG-31" if line.owner in ("own", "sibling") else "ENG-45"
    if status == Status.RUNNING and (is_recovered or line.owner == "own"):
        rule = _rule(line, found, NOW, settings)
        leans_on += ["ENG-38"] * (settings.grace_ms is None and found == "none" and not is_recovered)
        leans_on += ["ENG-49"] * (line.number is None)
        status, requirement = STATUS_AFTER.get(rule.then, status), rule.requirement
    claim = {"claimed": "${pid}@" + str(NOW // 1000)} if is_recovered and status != line.status else {}
    step = {"do": "registry.table", "rows": {line.wid: {"status": str(status), "tokens": claim}}}
    return Check(step, requirement, set(filter(None, leans_on)))
