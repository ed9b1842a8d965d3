"""For the fuzzer: calls of `spawn_worker` whose wids are nearly or wholly the same, in turn or at once."""

from typing import Any, NamedTuple

from muster.core.wids import is_safe
from muster_conformance.fuzz.targets import Check, Example, without_each


class Call(NamedTuple):
    wid: str
    is_doubled: bool


def example(host: str, has_file: bool, calls: list[Call]) -> Example:
    """The case has passed as soon as the port refuses a host or a wid that it is free to refuse."""
    is_odd_host = len(host.split()) > 1
    rule = "ENG-12" if is_odd_host else "ENG-14" if has_file else "ENG-41"
    opening = {"do": "engine.open", "args": {"host": host} | ({} if has_file else {"path": None})}
    checks = [
        Check(opening | ({"or_refused": ["bad-value"]} if is_odd_host else {})),
        Check({"do": "engine.session", "save": {"boss": "id"}}),
    ]
    taken: list[str] = []
    for wid, is_doubled in calls:
        given = {"wid": wid, "brief": "Go.", "report_to": "${boss}"}
        spawn = {"do": "engine.spawn", "input": given}
        may_refuse = is_odd_host or not is_safe(wid) or any(_clash(wid, other) for other in taken)
        if wid in taken:
            checks.append(Check(spawn | {"expect": {"ok": False, "step": "validate"}}, "ENG-11"))
        else:
            taken.append(wid)
            single = [Check(spawn | {"or_refused": may_refuse}, "ENG-10")]
            checks += _race(given) if is_doubled and not may_refuse else single
        checks += [
            Check({"do": "engine.status", "expect": {"total": len(taken), "by_status": {"DONE": len(taken)}}}, rule),
            Check({"do": "calls", "expect": [{}] * len(taken)}, "ENG-11"),
            Check({"do": "folder", "path": "results", "expect": [{"$regex": r".*\.md"}] * len(taken)}, "ENG-23"),
        ]
    return Example(checks, None, lambda: (example(host, has_file, fewer) for fewer in without_each(calls)))


def _clash(one: str, other: str) -> bool:
    shorter, longer = sorted([f"{one.lower()}-", f"{other.lower()}-"], key=len)
    return longer.startswith(shorter)


def _race(given: dict[str, Any]) -> list[Check]:
    call = {"do": "engine.tool", "args": {"name": "spawn_worker", "input": given}}
    first, second = (f"{which} {given['wid']}" for which in ("first", "second"))
    return [
        Check(call | {"begin": first}),
        Check(call | {"begin": second}),
        Check({"do": "await", "request": first, "save": {"won": "output.ok"}}),
        Check({"do": "await", "request": second, "expect": {"output": {"ok": {"$not": "${won}"}}}}, "ENG-11"),
        Check({"do": "settle"}),
    ]
