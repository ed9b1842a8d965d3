"""The engine as a model sees it: JSON in, JSON out, and never an exception for bad input."""

import weakref
from typing import Any

import msgspec

from muster.core.engine import arguments, rows
from muster.core.engine.sessions import Ambiguous
from muster.core.refusal import Code, Refusal
from muster.core.registry.summary import summarise
from muster.runtime.engine.engine import Engine

Result = dict[str, Any]

_STEPS = {
    Code.RELEASED: "registry",
    Code.NO_SESSION: "resolve",
    Code.AMBIGUOUS: "resolve",
    Code.MAILBOX_FULL: "deliver",
    **dict.fromkeys([Code.NOT_FOUND, Code.FROZEN, Code.OVERTAKEN, Code.DUPLICATE, Code.ILLEGAL_MOVE], "lookup"),
}


class Tools:
    """It holds its engine weakly, so a tool list that outlives the engine neither keeps it nor revives it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = weakref.ref(engine)

    @staticmethod
    def describe() -> list[Result]:
        """The name, description and JSON Schema of each tool."""
        return [arguments.describe(name) for name in arguments.TOOLS]

    async def call(self, name: str, given: object, caller: str = "") -> Result:
        """`caller` is the id of the session whose agent makes the call."""
        try:
            engine = self._engine()
            if engine is None or engine.is_released:
                raise Refusal(Code.RELEASED, "registry released")
            if name not in arguments.TOOLS:
                raise Refusal(Code.BAD_ARGUMENTS, f"there is no tool {name!a}")
            result = await _run(engine, arguments.parse(arguments.TOOLS[name], given), caller)
        except Refusal as refusal:
            failure = {"ok": False, "step": _STEPS.get(refusal.code, "validate"), "error": str(refusal)}
            if isinstance(refusal, Ambiguous):
                failure["candidates"] = msgspec.to_builtins(refusal.candidates)
            return failure
        warning = {"registry": f"warn: {engine.ledger.trouble}"} if engine.ledger.trouble else {}
        return {"ok": True, **result, **warning}


async def _run(engine: Engine, request: arguments.Arguments, caller: str) -> Result:
    if isinstance(request, arguments.Spawn):
        session = await engine.spawn(request)
        is_driven = session.id in engine.drivers
        return {"wid": request.wid, "sessionId": session.id, "title": session.title, "driven": is_driven}
    if isinstance(request, arguments.Send):
        session = engine.send(request.target, request.content, caller)
        return {"target": session.id, "driven": session.id in engine.drivers}
    if isinstance(request, arguments.Stop):
        row = await engine.stop(request.wid, request.reason or "")
        return {"wid": row.wid, "status": str(row.status)}
    assert isinstance(request, arguments.Status)
    return await (_one_worker(engine, request.wid) if request.wid else _all_workers(engine))


async def _one_worker(engine: Engine, wid: str) -> Result:
    row = (await engine.ledger.read()).find(wid)
    if not (row and (engine.me.owns(row) or wid in engine.inherited)):
        raise Refusal(Code.NOT_FOUND, f"this engine has no worker {wid!r}")
    return {"wid": wid, "worker": rows.view(row, is_inherited=not engine.me.owns(row))}


async def _all_workers(engine: Engine) -> Result:
    table = await engine.ledger.read()
    own = engine.me.rows_in(table)
    adopted = [row for row in table.rows if row.wid in engine.inherited] if engine.inherited else []
    return {
        **msgspec.structs.asdict(summarise(own)),
        "workers": [rows.view(row) for row in own],
        "inherited": [rows.view(row, is_inherited=True) for row in adopted if not engine.me.owns(row)],
    }
