"""The reference behind the adapter protocol. A profile's module is imported at the first request for it."""
