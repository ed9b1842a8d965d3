"""Steps that start and kill adapters."""

from pathlib import Path

from muster_conformance.scenes.conversation import MAIN
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps.base import Step, step


@step("start")
class Start(Step):
    """Starts a new process for each name in `adapters`, with `env` added, to last until the case ends. Any that had
    the name is killed.
    """

    adapters: tuple[str, ...] = (MAIN,)
    env: dict[str, str] = {}

    def run(self, scene: Scene) -> None:
        env = scene.fill(self.env)
        scene.port.start(*self.adapters, env=_zone_files(env["TZ"]) | env if "TZ" in env else env)


def _zone_files(zone: str) -> dict[str, str]:
    """Lends the C library our time zones if the system has none, since it would take `TZ` for UTC in silence."""
    from importlib.resources import files
    from zoneinfo import TZPATH

    return {} if any(Path(folder, zone).exists() for folder in TZPATH) else {"TZDIR": str(files("tzdata") / "zoneinfo")}


@step("kill")
class Kill(Step):
    """Ends an adapter with SIGKILL."""

    adapter: str = MAIN

    def run(self, scene: Scene) -> None:
        scene.port.kill(self.adapter)
