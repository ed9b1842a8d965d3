"""What the reference declares in `hello`, read from a small file beside each profile's module."""

import json
from pathlib import Path

from muster_conformance import profiles

_FILES = {name: Path(__file__).with_name(f"{name}.json") for name in profiles.NAMES}
DECLARED: dict[str, dict[str, list[str]]] = {name: json.loads(file.read_bytes()) for name, file in _FILES.items()}
