"""The registry profile: rows, tokens, time and ownership. `muster.core.edits` changes a table."""
