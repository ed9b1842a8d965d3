"""The dispatcher profile."""
