"""The `muster` command, the adapter of the reference, and the generators of the spec's derived parts."""
