"""The lock profile: read-modify-write across processes, and atomic, durable replacement."""
