"""For steps that have to ask again and again, since no adapter will announce what they wait for."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from muster_conformance.scenes.scene import Scene
from muster_conformance.scenes.transcript import Transcript


def eventually(scene: Scene, holds: Callable[[], bool], seconds: float | None = None) -> bool:
    """Serves the adapters until `holds()`. False if `seconds`, or else the time for one reply, ran out."""
    deadline, pause = time.monotonic() + (scene.launcher.timeout if seconds is None else seconds), 0.001
    while not (has_held := holds()) and time.monotonic() < deadline:
        scene.pause(pause)
        pause = min(pause * 1.2, 0.05)
    return has_held


@contextmanager
def off_the_record(scene: Scene) -> Iterator[None]:
    """Keeps a flood of requests out of the report."""
    transcript, scene.transcript = scene.transcript, Transcript()
    try:
        yield
    finally:
        scene.transcript = transcript
