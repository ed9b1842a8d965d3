"""Derives the spec's schemas, tables and diagrams from their one source."""
