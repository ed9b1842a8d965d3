"""The models: mail among sessions; crowds of like wids; a folder left by others; rival writers; workers' lives."""

from muster_conformance.profiles.engine.fuzz.crowds import Crowds
from muster_conformance.profiles.engine.fuzz.lives import Folders, Lives, Restarts, Rivals, Rounds
from muster_conformance.profiles.engine.fuzz.mail import Mail

MODELS = [Mail, Crowds, Folders, Rivals, Rounds, Lives, Restarts]
