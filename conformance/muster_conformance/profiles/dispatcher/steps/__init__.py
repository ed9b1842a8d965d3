"""The dispatcher profile's steps, in a module for each kind."""

from muster_conformance.profiles.dispatcher.steps import audit, http, workers

__all__ = ["audit", "http", "workers"]
