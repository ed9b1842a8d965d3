"""Ways to present a run."""
