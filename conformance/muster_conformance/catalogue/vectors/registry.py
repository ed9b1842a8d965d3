"""The vectors of a registry case. Each request after a change starts from the table as the core would save it."""

from contextlib import suppress
from typing import Any

from muster.core import edits
from muster.core.refusal import Refusal
from muster.core.registry.ownership import Process
from muster.core.registry.row import Status
from muster.core.registry.stamps import format_stamp
from muster.core.registry.table import Table
from muster_conformance.catalogue.vectors import tables
from muster_conformance.catalogue.vectors.checks import Draft, NoVector, Outcomes, Universe, drafted, every, fitting
from muster_conformance.scenes.variables import TABLE
from muster_conformance.steps import parse_step
from muster_conformance.steps.requests import Request

# The steps that look at the saved table, with the fields that vectors can stand for. No other field is passed over.
_LOOKS = {"registry.table": {"do", "rows", "keeps", "lines"}, "file": {"do", "expect"}, "unchanged": {"do"}}


def drafts_of(steps: list[dict[str, Any]]) -> list[Draft]:
    """`steps` have every argument and no variable."""
    drafts: list[Draft] = []
    table: bytes | None = None
    for step in steps:
        if step["do"] == "write" and step.keys() == {"do", "files"} and step["files"].keys() == {TABLE}:
            table = tables.encoded(step["files"][TABLE])
        elif drafts and step.keys() <= _LOOKS.get(step["do"], set()):
            drafts[-1].accept = every([drafts[-1].accept, _afterwards(step, drafts[-1])])
        elif isinstance(request := parse_step(step), Request) and request.args.get("path", TABLE) == TABLE:
            result = fitting(request.expect, "/result", Universe(items=len((table or b"").strip(b"\n").split(b"\n"))))
            drafts.append(draft := drafted(request, request.do, request.args, result))
            draft.table, draft.needs = table, ["pid"] if "pid" in request.args else []
            with suppress(Refusal):
                table = _saved(request.do, request.args, table)
        else:
            raise NoVector(f"its step {step['do']} needs more than one table and one request")
    return drafts


def _afterwards(step: dict[str, Any], draft: Draft) -> Outcomes:
    if step["do"] == "unchanged":
        return tables.exactly(draft.table)
    # A port makes only two kinds of text itself: the present time (REG-21), and a reason that it has cut (REG-40).
    stamp, reason = format_stamp(draft.args.get("now", 0)), draft.args.get("reason", "")
    cuts = [reason[:length] + mark for length in range(1, len(reason) + 1) for mark in ("", "…")]
    universe = Universe([stamp, stamp.removesuffix("Z"), *cuts])
    if step["do"] == "file":
        outcomes = tables.of_file(step["expect"], universe)
    else:
        outcomes = tables.of_table(step, draft.table or b"", universe)
    if any(stamp.removesuffix("Z") in check.values for checks in outcomes for check in checks):
        draft.needs = [*draft.needs, "clock"]
    return outcomes


def _saved(op: str, args: dict[str, Any], data: bytes | None) -> bytes | None:
    table, writer = Table(data or b""), Process(args.get("pid", 0))
    match op:
        case "registry.add":
            table = edits.add_row(table, args["wid"], args["tokens"], writer, args["now"], Status(args["status"]))
        case "registry.set":
            table = edits.set_tokens(table, args["wid"], args["tokens"], writer)
        case "registry.move":
            table = edits.move_row(table, args["wid"], args["event"], writer, args["now"], args["reason"])
        case _:
            return data
    return table.to_bytes()
