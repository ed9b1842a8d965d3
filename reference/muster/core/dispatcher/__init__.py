"""The dispatcher's rules: what to ask of a session host, and what its answers mean."""
