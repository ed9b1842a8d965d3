"""Steps that make a log large, and see that it is rotated."""

import os
from pathlib import Path

from muster_conformance.errors import Mismatch
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps.base import Step, step

_LARGE = 128 << 20  # ENG-72
_TAIL = 1 << 16


@step("swell")
class Swell(Step):
    """Makes a log of 128 MiB at each of `paths`. It is nearly all a hole, which takes no room."""

    paths: list[str]

    def run(self, scene: Scene) -> None:
        for name in self.paths:
            with scene.folder.path(name).open("wb") as log:
                log.seek(_LARGE)
                log.write(b"\n")
            scene.transcript.note(f"write {_LARGE >> 20} MiB to {scene.folder.path(name)}")


@step("rotated")
class CheckRotated(Step):
    """Checks that no log in `paths` has 128 MiB any more, and that each `holds` a text. That may also be at the end of
    a file whose name begins like the log's, up to the dot.
    """

    paths: list[str]
    holds: str

    def run(self, scene: Scene) -> None:
        for log in map(scene.folder.path, self.paths):
            if log.is_file() and log.stat().st_size >= _LARGE:
                raise Mismatch(f"{log.name} has {log.stat().st_size >> 20} MiB, and the port goes on adding to it")
            parts = [part for part in log.parent.glob(f"{log.stem}*") if part.is_file()]
            if not any(scene.folder.content(self.holds) in _tail(part) for part in parts):
                raise Mismatch(f"{log.name} was rotated, and the line about {self.holds} is lost")


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL))
        return file.read()
