"""The fuzzer. A profile's `fuzz` says what to generate, and `search` finds and shrinks failures."""
