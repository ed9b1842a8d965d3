"""The engine as a model sees it: JSON in, JSON out, and never an exception for bad input."""

import weakref

from muster.core.engine import arguments, tools
from muster.core.refusal import Code, Refusal
from muster.runtime.engine.engine import Engine
from muster.runtime.engine.runner import Runner


class Tools:
    """It holds its engine weakly, so a tool list that outlives the engine neither keeps it nor revives it."""

    def __init__(self, engine: Engine) -> None:
        self._runner = weakref.ref(engine._runner)

    @staticmethod
    def describe() -> list[tools.Output]:
        """Gives the name, description and JSON Schema of each tool."""
        return [arguments.describe(name) for name in arguments.TOOLS]

    async def call(self, name: str, given: object, caller: str = "") -> tools.Output:
        """Runs a tool. `caller` is the id of the session whose agent makes the call."""
        try:
            if (runner := self._runner()) is None:
                raise Refusal(Code.RELEASED, "registry released")
            runner.machine.require_open()
            output = await _run(runner, arguments.parse_call(name, given), caller)
        except Refusal as refusal:
            return tools.failure(refusal)
        return tools.success(output, runner.ledger.trouble)


async def _run(runner: Runner, call: arguments.Call, caller: str) -> tools.Output:
    machine = runner.machine
    match call:
        case arguments.Spawn():
            return tools.spawned(machine, await runner.spawn(call))
        case arguments.Send(target, content):
            return tools.sent(machine, machine.send(target, content, caller))
        case arguments.Stop(wid, reason):
            return tools.stopped(await runner.stop(wid, reason or ""))
        case arguments.Status(wid):
            table = await runner.ledger.read()
            return tools.one_worker(machine, table, wid) if wid else tools.all_workers(machine, table)
