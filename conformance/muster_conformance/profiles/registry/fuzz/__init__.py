"""The models: reading a file, a run of changes by several owners, and reading stamps."""

from muster_conformance.profiles.registry.fuzz.changes import Changes, ChangesAbroad
from muster_conformance.profiles.registry.fuzz.reading import Tables
from muster_conformance.profiles.registry.fuzz.stamps import Stamps, StampsAbroad

MODELS = [Tables, Changes, Stamps, ChangesAbroad, StampsAbroad]
