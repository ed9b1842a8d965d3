"""The frames profile: bytes to messages, and back. `muster.core.connection` adds identity and order."""
