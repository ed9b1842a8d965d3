"""For the fuzzer: a folder as crashes and other programs might leave it, and what an engine must make of it."""

from typing import Any, NamedTuple

from muster.core.deliverables import Outcome, read_report, reports_by_wid, weigh
from muster.core.row import Row, Status
from muster.core.verdicts import age_of, judge
from muster_conformance.fuzz.targets import Check, Example, without_each
from muster_conformance.profiles.engine.lives import GRACE_MS, NOW, STATUS_AFTER
from muster_conformance.templates import literal

# The tokens that give a row each kind of owner.
OWNERS = {
    "own": "proc=${pid}",
    "dead": "proc=${other} host=host",
    "alive": "proc=1 driven=yes lease=1@1767225600",
    "unknown": "proc=9000004",
    "nobody": "",
    "sibling": "proc=${pid} host=elsewhere",
    "dead-sibling": "proc=${other} host=elsewhere",
}
# The content of a report, and the requirement on which reading it leans. None stands for a folder.
CONTENTS = {
    "Notes.\n": None,
    "# W\n- status: OK\n": None,
    "# W\n- status: ERR: no quota\n": "ENG-28",
    "## Log\n- status: ERR\n": "ENG-28",
    "\ufeff- status: ERR\r\n": "ENG-29",
    "- Status:failed\n": "ENG-29",
    "": "ENG-27",
    None: "ENG-27",
}


class Line(NamedTuple):
    wid: str
    stamp: str
    status: Status
    owner: str
    number: int


def example(lines: list[Line], files: dict[str, str | None] | None, switch: str | None) -> Example:
    """With None for `files`, the results folder cannot be listed."""
    written = {f"results/{name}": literal(text) for name, text in (files or {}).items() if text is not None}
    folders = [f"results/{name}" for name, text in (files or {}).items() if text is None]
    liveness = {"9000004": "unknown"} if any(line.owner == "unknown" for line in lines) else {}
    highest = max((line.number for line in lines), default=-1)
    checks = [
        Check({"do": "write", "files": {"results": "A file."} if files is None else written, "folders": folders}),
        Check(
            {"do": "engine.open", "args": {"grace_ms": GRACE_MS, "liveness": liveness}},
            needs=["liveness"] * bool(liveness),
        ),
        Check({"do": "unchanged"}, "ENG-42"),
        *(check for line in lines for check in _visibility(line)),
        Check({"do": "engine.session", "expect": {"id": _above(highest)}}, "ENG-43" if lines else "ENG-1"),
        Check({"do": "engine.recover", "args": {"switch": switch}}),
        Check({"do": "engine.tick"}),
    ]
    reports = reports_by_wid(files or {}, [line.wid for line in lines])
    for line in lines:
        texts = [(files or {})[name] for name in reports.get(line.wid, [])]
        found = weigh([read_report("", (text or "").encode()) for text in texts]).outcome
        checks.append(_verdict(line, "unknown" if files is None else found, switch, [CONTENTS[text] for text in texts]))

    def simpler() -> list[Example]:
        fewer_files = [dict(rest) for rest in without_each(list((files or {}).items()))]
        return [example(rest, files, switch) for rest in without_each(lines)] + [
            example(lines, rest, switch) for rest in fewer_files
        ]

    row = "{0.wid}\t{0.stamp}\t{0.status}\tsess=session-{0.number} {1}\n"
    return Example(checks, "".join(row.format(line, OWNERS[line.owner]) for line in lines) or None, simpler)


def _above(number: int) -> Any:
    spent = [f"session-{lower}" for lower in range(number + 1)]
    return {"$not": {"$any": spent}} if spent else "session-0"


def _visibility(line: Line) -> list[Check]:
    asking = {"do": "engine.status", "wid": line.wid}
    hidden = asking | {"expect": {"ok": False, "step": "lookup"}}
    stopping = {"do": "engine.tool", "args": {"name": "stop_worker", "input": {"wid": line.wid}}}
    if line.owner == "own":
        return [Check(asking | {"expect": {"worker": {"inherited": {"$not": True}}}}, "ENG-14")]
    if line.owner in ("dead", "nobody"):
        return [Check(asking | {"expect": {"worker": {"inherited": True}}}, "ENG-42")]
    if line.owner == "alive":
        return [Check(hidden, "ENG-44", needs=["careful-adoption"])]
    refused = Check(stopping | {"expect": {"output": {"step": "lookup"}}}, "ENG-16", needs=["stop-worker"])
    return [refused] if line.owner == "unknown" else [Check(hidden, "ENG-14")]


def _verdict(line: Line, found: Outcome, switch: str | None, leans_on: list[str | None]) -> Check:
    is_recovered = line.owner == "dead" and switch == "1"
    status, requirement = line.status, "ENG-31" if line.owner in ("own", "sibling") else "ENG-45"
    if status == Status.RUNNING and (is_recovered or line.owner == "own"):
        age = age_of(Row.of(line.wid, line.stamp, status, ""), NOW, GRACE_MS)
        rule = judge("dead" if is_recovered else "own", "absent", found, age, "no-brief", is_recovered)
        status, requirement = STATUS_AFTER.get(rule.then, status), rule.requirement
    claim = {"claimed": "${pid}@" + str(NOW // 1000)} if is_recovered and status != line.status else {}
    step = {"do": "registry.table", "rows": {line.wid: {"status": str(status), "tokens": claim}}}
    return Check(step, requirement, set(filter(None, leans_on)))
