"""The lock profile: who holds a lock, and when it may be broken."""
