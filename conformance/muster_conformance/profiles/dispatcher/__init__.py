"""The dispatcher profile: workers in a host's sessions, the patrol, deletion, and HTTP."""
