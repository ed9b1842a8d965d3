"""The engine profile: spec/engine.md."""
