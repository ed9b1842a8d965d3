"""The lock profile's steps, in a module for each kind."""

from muster_conformance.profiles.lock import holders

__all__ = ["holders"]
