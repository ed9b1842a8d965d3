"""The fuzzer: a profile's models write cases from drawn choices, and the search plays them and shrinks failures."""
