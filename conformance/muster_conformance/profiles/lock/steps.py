"""The lock profile's steps, in a module for each kind."""

from muster_conformance.profiles.lock import holders, races, schedules

__all__ = ["holders", "races", "schedules"]
