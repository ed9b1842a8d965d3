"""Starts adapter processes, and speaks the adapter protocol to them."""
