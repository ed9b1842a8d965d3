"""The rules of the specification, as pure functions.

The core reads the spec's grammars and tables, and no other file, clock, process, socket or random source.
Evidence comes in as values, and decisions go out as values.
"""
