"""Follows each handle from one `supervisor.status` to the next, and sees that a shutdown has ended its process."""

from typing import Any

from muster.core.invariants import handles
from muster.core.invariants.breach import Breach
from muster.core.invariants.promises import unfinished
from muster_conformance.adapters.adapter import Adapter
from muster_conformance.profiles.supervisor.processes import CaseProcesses
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.witness import Exchange, Witness


class _Handle:
    """`begun` has the id of each turn that it has taken."""

    def __init__(self) -> None:
        self.standing = handles.Standing("STARTING")
        self.begun: list[str] = []


class ProfileWitness(Witness):
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._observer = scene.observer
        self._handles: dict[tuple[Adapter, str], _Handle] = {}

    def sent(self, exchange: Exchange) -> None:
        if exchange.op == "supervisor.start":  # a name that is used again stands for a new handle
            self._handles[exchange.adapter, exchange.args["worker"]] = _Handle()

    def succeeded(self, exchange: Exchange, result: dict[str, Any]) -> None:
        worker = exchange.args.get("worker", "")
        if (handle := self._handles.get((exchange.adapter, worker))) is None:
            return
        match exchange.op:
            case "supervisor.run":
                handle.begun.append(result["request_id"])
            case "supervisor.status":
                ended = [(turn["request_id"], turn["outcome"]) for turn in result["ended"]]
                before, handle.standing = handle.standing, handles.Standing(result["state"], ended)
                self._observer.report(handles.breaches_of(worker, before, handle.standing, handle.begun))
            case "supervisor.shutdown":
                self._observer.report(self._survivors(worker))

    def _survivors(self, worker: str) -> list[Breach]:
        """SUP-24: a shutdown returns only after the process has been reaped."""
        process = self._scene.part(CaseProcesses).by_name.get(worker)
        if process is None or (status := process.status()) == "gone":
            return []
        found = "is still running" if status == "alive" else "has not been reaped"
        return [unfinished("supervisor.shutdown", worker, f"the process of {worker} {found}")]
