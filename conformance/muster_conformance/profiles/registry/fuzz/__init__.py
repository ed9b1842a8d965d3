"""The models: reading a file, a run of changes by several owners, and reading stamps."""

from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import Model
from muster_conformance.profiles.registry.fuzz.changes import Changes
from muster_conformance.profiles.registry.fuzz.reading import Tables
from muster_conformance.profiles.registry.fuzz.stamps import Stamps
from muster_conformance.steps.processes import Start


class Abroad(Model):
    """Runs another model on a machine that is not at UTC. Starting an adapter is slow, so the share is small."""

    share = 0.2

    def run(self, draw: Draw) -> None:
        if draw.chance(1):  # always, except that shrinking may find that the zone does not matter
            self.do(Start(env={"TZ": "Asia/Shanghai"}))
        super().run(draw)


class ChangesAbroad(Abroad, Changes):
    """A port must not write local time as if it were UTC."""


class StampsAbroad(Abroad, Stamps):
    """A port must not read a stamp in the zone of its machine."""


MODELS = [Tables, Changes, Stamps, ChangesAbroad, StampsAbroad]
