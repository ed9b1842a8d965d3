"""The registry profile: rows, tokens, time, ownership, summaries and lossless edits."""
