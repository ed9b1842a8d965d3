"""The targets: mail among sessions; crowds of like wids; a folder left by others; rival writers; workers' lives."""

from functools import partial

from muster_conformance.fuzz.targets import Setting, Target
from muster_conformance.profiles.engine.fuzz import crowds, folders, lives, mail, rivals


def targets(setting: Setting) -> list[Target]:
    target = partial(Target, batch=20, shrink_seconds=2)
    found = [target("mail", mail.examples(setting), "ENG-3"), target("crowds", crowds.examples(), "ENG-10", share=0.5)]
    if setting.has("pid") and setting.has("clock"):
        found.append(target("folders", folders.examples(setting), "ENG-31", independent=True, share=1.5))
        found.append(target("rivals", rivals.examples(setting), "ENG-39"))
        found.append(target("rounds", lives.rounds(setting), "ENG-31", share=1.5, shrink_seconds=3))
        found.append(target("lives", lives.examples(setting), "ENG-19", share=5, shrink_seconds=3))
    return found
