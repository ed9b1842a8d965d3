"""The conformance suite. It meets every implementation through an adapter and the outside world alone."""
