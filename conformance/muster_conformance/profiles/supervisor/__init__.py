"""The supervisor profile: worker processes, turns, approvals, cancel, heartbeat and shutdown."""
