"""The dispatcher profile's steps, in a module for each kind."""

from muster_conformance.profiles.dispatcher.steps import audit, http, limits, workers

__all__ = ["audit", "http", "limits", "workers"]
