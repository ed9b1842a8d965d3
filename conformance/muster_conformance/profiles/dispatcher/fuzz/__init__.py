"""The targets: workers' lives, through rounds, host failures, deletions and kills; errands; and HTTP requests."""

from muster_conformance.fuzz.targets import Setting, Target
from muster_conformance.profiles.dispatcher.fuzz import errands, lives, requests


def targets(setting: Setting) -> list[Target]:
    found = []
    if all(map(setting.has, ("pid", "clock", "liveness"))):
        found.append(Target("lives", lives.examples(setting), "DSP-24", batch=10, share=8, shrink_seconds=3))
        found.append(Target("errands", errands.examples(setting), "DSP-4", batch=40, share=3, shrink_seconds=1))
    if setting.has("dispatcher-http"):
        exchanges = requests.examples(setting)
        found.append(Target("requests", exchanges, "DSP-46", independent=True, batch=10, shrink_seconds=2))
    return found
