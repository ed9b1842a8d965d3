"""The fuzzer. A profile's `fuzz.py` says what to generate, and `search` finds and shrinks failures."""
