"""Flattens cases into vectors: one request each, with the values that it may give. spec/vectors.md has the format.

| Module | Holds |
|---|---|
| `checks.py` | a vector, and the checks that stand for a pattern |
| `registry.py`, `frames.py` | the vectors that stand for each step of those profiles |
| `tables.py` | the checks that stand for a look at the saved table |
| `derive.py` | the vectors of a list of cases, and the reasons for which some have none |
"""
