"""The three systems joined: the dispatcher's table and API, the engine's sessions and mail, supervised workers."""
