"""The rules of the engine profile, spec/engine.md."""
