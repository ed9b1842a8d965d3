"""Runs cases against a port, and turns what happened into results."""
