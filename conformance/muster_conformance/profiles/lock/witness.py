"""What the replies to the lock's changes acknowledge (INV-7)."""

from typing import Any

from muster.core.invariants.promises import Acknowledgement, unfinished
from muster.core.registry.numbers import parse_count
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.witness import Exchange, Witness


class ProfileWitness(Witness):
    def __init__(self, scene: Scene) -> None:
        self._observer = scene.observer

    def succeeded(self, exchange: Exchange, result: dict[str, Any]) -> None:
        observer, op = self._observer, exchange.op
        if op not in ("lock.add", "lock.increment") or exchange.args["path"] != observer.file.path:
            return
        observer.acknowledge(exchange, Acknowledgement(op, wid := exchange.args["wid"]))
        if op == "lock.increment" and observer.file.is_readable and (row := observer.table.find(wid)):
            saved = parse_count(row.get("count")) or 0
            if saved < result["count"]:
                found = f"it gave the count {result['count']}, though the disk has {saved}"
                observer.report([unfinished(op, wid, found)._replace(before=exchange.table.find(wid), after=row)])
