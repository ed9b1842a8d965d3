"""Runs the reference's own `FileStore.update` through every interleaving of a few processes, on a model disk."""
