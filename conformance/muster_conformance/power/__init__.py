"""Measures the suite itself, with faults planted in a copy of the reference."""
