"""For steps that have to ask again and again, since no adapter will announce what they wait for."""

import time
from collections.abc import Callable

from muster_conformance.scenes.scene import Scene


def eventually(scene: Scene, holds: Callable[[], bool], seconds: float | None = None) -> bool:
    """Serves the adapters until `holds()`. False if `seconds`, or else the time for one reply, ran out."""
    deadline, pause = time.monotonic() + (scene.launcher.timeout if seconds is None else seconds), 0.001
    while not (has_held := holds()) and time.monotonic() < deadline:
        scene.port.pause(pause)
        pause = min(pause * 1.2, 0.05)
    return has_held
