"""The dispatcher, as operations that touch no file, clock or host. `effects.py` says how they are run.

`provisioning.py` spawns and retries, `patrol.py` runs a round, `receipts.py` does what follows a verdict, and
`deleting.py` deletes. `tools.py` has the smaller tools and routes.
"""
