"""What the dispatcher's models share."""

from typing import Any, ClassVar

from muster.core.dispatcher.messages import Spawn, read_arguments
from muster.core.dispatcher.settings import read_settings
from muster.core.dispatcher.workers import Worker, ordered
from muster_conformance.adapters.protocol import Message
from muster_conformance.fuzz.model import Model, variable
from muster_conformance.profiles.dispatcher.messages import BOSS, Open
from muster_conformance.steps.callbacks import AwaitHeld, Release, ScriptCalls
from muster_conformance.steps.requests import Await


class DispatcherModel(Model):
    rule = "DSP-4"
    needs: ClassVar[tuple[str, ...]] = "pid", "clock", "liveness"

    def open(self, settings: dict[str, Any], pid: int = variable("pid"), now: int = variable("now")) -> None:
        self.ask(Open(dir=variable("dir"), pid=pid, now=now, settings=settings))
        self.settings = read_settings({"workerBase": "/", **settings})

    def worker(self, arguments: dict[str, Any]) -> Worker:
        """Asks the core what worker a spawn with these arguments starts."""
        return ordered(read_arguments(arguments, Spawn), BOSS, self.settings)

    def begin_held(self, request: Message, call: str, effect: bool = False) -> None:
        """Sends a request, and keeps it waiting for the answer to that host call."""
        self.do(ScriptCalls(op=f"dispatcher.{call}", then="hold", effect=effect))
        self.ask(request, begin=call)
        self.do(AwaitHeld(op=f"dispatcher.{call}"))

    def end_held(self, call: str, rule: str | None = None, result: dict[str, Any] | None = None, **expect: Any) -> None:
        """Answers the held call, and waits for the reply to the request that made it."""
        self.do(Release(op=f"dispatcher.{call}", result=result))
        self.do(Await(request=call, expect=expect), rule)
