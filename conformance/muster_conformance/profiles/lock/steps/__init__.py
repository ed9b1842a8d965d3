"""The lock profile's steps, in a module for each kind."""

from muster_conformance.profiles.lock.steps import files, processes, races, schedules, searches, surroundings

__all__ = ["files", "processes", "races", "schedules", "searches", "surroundings"]
