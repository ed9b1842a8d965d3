"""What the replies to the registry's changes acknowledge (INV-7)."""

from typing import Any

from muster.core.invariants.promises import Acknowledgement
from muster.core.machines import machine
from muster.core.registry.wids import is_safe
from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.witness import Exchange, Witness

_CHANGES = "registry.add", "registry.set", "registry.move"


class ProfileWitness(Witness):
    def __init__(self, scene: Scene) -> None:
        self._observer = scene.observer

    def sent(self, exchange: Exchange) -> None:
        if exchange.op in _CHANGES:
            self._observer.given_keys.update(exchange.args.get("tokens", ()))

    def succeeded(self, exchange: Exchange, result: dict[str, Any]) -> None:
        observer, args = self._observer, exchange.args
        if exchange.op not in _CHANGES or args["path"] != observer.file.path or not is_safe(wid := args["wid"]):
            return
        acknowledged = Acknowledgement(exchange.op, wid)
        if exchange.is_alone and exchange.op == "registry.set":  # otherwise a later change may have undone it
            # A value with no letter or digit may fold to nothing (REG-34).
            keys = [key for key, value in args["tokens"].items() if any(map(str.isalnum, value))]
            acknowledged = Acknowledgement(exchange.op, wid, keys=keys)
        elif exchange.is_alone and exchange.op == "registry.move":
            statuses = [move.to for move in machine("status").transitions if move.event == args["event"]]
            acknowledged = Acknowledgement(exchange.op, wid, statuses)
        observer.acknowledge(exchange, acknowledged)
