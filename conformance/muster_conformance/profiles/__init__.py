"""What the suite knows of each profile, in a package of the profile's name.

| File | Holds |
|---|---|
| `messages.py` | its requests and callbacks |
| `steps.py` | the steps that only its cases use, and its usual answers to callbacks |
| `witness.py` | what its requests and callbacks promise, for the invariants |
| `sweeping.py` | what its port owes after a sweep's trouble, and how that recovers |
| `fuzz.py` | its fuzz targets |
| `documents.py` | further files for `spec/schema/`, from `documents()` |
| `faults.toml` | its planted faults |
| `variant.toml` | changes to the reference that the spec allows |

Steps and targets that outgrow one file are a package, `steps/` or `fuzz/`. Any other module is something that the
steps work with, such as the dispatcher's `host.py`. The `causes.toml` beside this file has the invariants' causes.
"""

from collections.abc import Collection
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

FOLDER = Path(__file__).parent
NAMES = ("registry", "lock", "engine", "dispatcher", "frames", "supervisor")
_BUILDS_ON = {
    "lock": ("registry",),
    "engine": ("registry", "lock"),
    "dispatcher": ("registry", "lock"),
    "supervisor": ("frames",),
}


def with_foundations(named: Collection[str]) -> list[str]:
    """These profiles and those that they build on, each after its own foundations."""
    wanted = set(named).union(*(_BUILDS_ON.get(name, ()) for name in named))
    return [name for name in NAMES if name in wanted]


def load(profile: str, part: str) -> ModuleType | None:
    """Imports one part of a profile, if it has it. Nothing is imported until a case needs it."""
    name = f"{__name__}.{profile}.{part}"
    return import_module(name) if profile in NAMES and find_spec(name) else None
