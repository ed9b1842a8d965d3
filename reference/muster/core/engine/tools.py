"""The results of the engine's tools, as a model sees them."""

from typing import Any

import msgspec

from muster.core.engine.engine import EngineMachine
from muster.core.engine.sessions import Ambiguous, Session
from muster.core.refusal import Code, Refusal
from muster.core.registry.row import Row
from muster.core.registry.summary import summarise
from muster.core.registry.table import Table

Output = dict[str, Any]

# How far a call got. Any other refusal comes at the step `validate`.
_STEPS = {
    Code.RELEASED: "registry",
    Code.NO_SESSION: "resolve",
    Code.AMBIGUOUS: "resolve",
    Code.MAILBOX_FULL: "deliver",
    **dict.fromkeys([Code.NOT_FOUND, Code.FROZEN, Code.OVERTAKEN, Code.DUPLICATE, Code.ILLEGAL_MOVE], "lookup"),
}


def success(output: Output, trouble: str | None) -> Output:
    """Adds a warning while the table has changes that are not saved (ENG-40)."""
    return {"ok": True, **output, **({"registry": f"warn: {trouble}"} if trouble else {})}


def failure(refusal: Refusal) -> Output:
    output = {"ok": False, "step": _STEPS.get(refusal.code, "validate"), "error": str(refusal)}
    if isinstance(refusal, Ambiguous):  # ENG-13
        output["candidates"] = msgspec.to_builtins(refusal.candidates)
    return output


def spawned(engine: EngineMachine, session: Session) -> Output:
    is_driven = session.id in engine.workers.drivers
    return {"wid": session.wid, "sessionId": session.id, "title": session.title, "driven": is_driven}


def sent(engine: EngineMachine, session: Session) -> Output:
    return {"target": session.id, "driven": session.id in engine.workers.drivers}


def stopped(row: Row) -> Output:
    return {"wid": row.wid, "status": str(row.status)}


def one_worker(engine: EngineMachine, table: Table, wid: str) -> Output:
    """Shows a row that is own or inherited (ENG-14)."""
    row = table.find(wid)
    if not (row and (engine.me.owns(row) or wid in engine.inherited)):
        raise Refusal(Code.NOT_FOUND, f"this engine has no worker {wid!r}")
    return {"wid": wid, "worker": _view(row, is_inherited=not engine.me.owns(row))}


def all_workers(engine: EngineMachine, table: Table) -> Output:
    """Counts the own rows (ENG-14), lists them in file order (ENG-59), and lists the inherited ones apart (ENG-42)."""
    own = engine.me.rows_in(table)
    adopted = [row for row in table.rows if row.wid in engine.inherited] if engine.inherited else []
    return {
        **msgspec.structs.asdict(summarise(own)),
        "workers": [_view(row, is_inherited=False) for row in own],
        "inherited": [_view(row, is_inherited=True) for row in adopted if not engine.me.owns(row)],
    }


def _view(row: Row, is_inherited: bool) -> Output:
    values = row.tokens
    shown = {key: values.get(key) for key in ("sess", "title", "ws", "driven", "state", "ended_at", "fail")}
    return {"wid": row.wid, "started_at": row.started_at, "status": str(row.status), **shown, "inherited": is_inherited}
