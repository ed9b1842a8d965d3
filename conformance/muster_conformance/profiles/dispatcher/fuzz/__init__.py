"""The models: workers' lives, with and without kills; single operations in drawn circumstances; HTTP requests."""

from muster_conformance.profiles.dispatcher.fuzz.lives import Crashes, Lives
from muster_conformance.profiles.dispatcher.fuzz.operations import Changes, Deletions, Races, Spawns, Stamps, Usage
from muster_conformance.profiles.dispatcher.fuzz.requests import Requests

MODELS = [Lives, Spawns, Deletions, Changes, Races, Stamps, Usage, Requests, Crashes]
