"""Takes the steps of `muster.core.lock.writer` in every interleaving of a few processes, on a model disk."""
