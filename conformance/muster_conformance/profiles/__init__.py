"""What the suite knows of each profile, in a package of the profile's name.

| File | Holds |
|---|---|
| `messages.py` | its requests and callbacks |
| `steps.py` | the steps that only its cases use, and its usual answers to callbacks |
| `fuzz.py` | its fuzz targets |
| `documents.py` | further files for `spec/schema/`, from `documents()` |
| `faults.toml` | its planted faults |
| `variant.toml` | changes to the reference that the spec allows |
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

FOLDER = Path(__file__).parent
NAMES = ("registry", "lock", "engine", "dispatcher", "frames", "supervisor")


def load(profile: str, part: str) -> ModuleType | None:
    """Imports one part of a profile, if it has it. Nothing is imported until a case needs it."""
    if profile in NAMES and (FOLDER / profile / f"{part}.py").exists():
        return import_module(f"{__name__}.{profile}.{part}")
    return None
