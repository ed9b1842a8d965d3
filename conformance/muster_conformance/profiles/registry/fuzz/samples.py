"""Writes generated tables with their expected results, for other people's fuzzers and tests."""

import json
from pathlib import Path
from random import Random

from muster.core.registry.diagnosis import is_blank_line
from muster_conformance.fuzz.draw import Draw
from muster_conformance.profiles.registry.fuzz import inputs
from muster_conformance.profiles.registry.fuzz.reading import Reading


def write_samples(folder: Path, wanted: int, seed: int, corpus: list[bytes]) -> None:
    """Writes `wanted` different tables. Their names hold the seed, so other runs' files are safe."""
    folder.mkdir(parents=True, exist_ok=True)
    seen: set[bytes] = set()
    random = Random(seed)
    while len(seen) < wanted:
        if (data := inputs.table(Draw(random), corpus)) not in seen:
            seen.add(data)
            file = folder / f"{seed}-{len(seen):06}.tsv"
            file.write_bytes(data)
            file.with_suffix(".json").write_text(json.dumps(_expected(Reading(data)), indent=1) + "\n")


def _expected(reading: Reading) -> dict[str, object]:
    return {
        "format": 1,
        "rows": [row.as_json() for row in reading.table.rows],
        "unreadable": [number for number, line, row in reading.table.numbered() if not row and not is_blank_line(line)],
        "relies_on": sorted(reading.features, key=lambda name: int(name.partition("-")[2])),
    }
