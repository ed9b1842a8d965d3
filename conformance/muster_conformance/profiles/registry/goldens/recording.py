"""Gathers the cases about one table, and the notes on what they leave out."""

import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from muster.core import spec
from muster_conformance.catalogue.cases import FROM_A_PORT, Case, Fixture
from muster_conformance.fuzz.corpus import read_sample
from muster_conformance.fuzz.model import Check, as_fixture
from muster_conformance.profiles.registry.fuzz.reading import Reading
from muster_conformance.profiles.registry.goldens import reads, writes
from muster_conformance.profiles.registry.keeping import key_of, words_of
from muster_conformance.profiles.registry.variety import most_varied
from muster_conformance.scenes.templates import literal
from muster_conformance.scenes.variables import TABLE

_MOST_ROWS = 200
# Each look-up has the port load the whole table.
_LARGE_TABLE_BYTES, _MOST_ROWS_OF_A_LARGE_TABLE = 1 << 20, 50


def from_table(file: Path, port: str = "") -> tuple[Fixture, list[str]]:
    """Gives the fixture, and a note for each thing that it leaves out. `port` names a port that is to be recorded."""
    data = read_sample(file).to_bytes()
    reading = Reading(data)
    rows = reading.table.rows
    chosen = most_varied(rows, _MOST_ROWS)
    looked_up = chosen[:_MOST_ROWS_OF_A_LARGE_TABLE] if len(data) > _LARGE_TABLE_BYTES else chosen
    notes = list(reads.omissions(reading))
    if len(chosen) < len(rows) or len(looked_up) < len(rows):
        keys = {key_of(word) for row in rows for word in words_of(row)}
        unseen = keys - {key_of(word) for index in chosen for word in words_of(rows[index])} - {None}
        share = f"all but {len(unseen)}" if unseen else "all"
        notes.append(
            f"all {len(rows)} rows are listed, and must outlast a write; of the most varied, {len(looked_up)} are "
            f"looked up and {len(chosen)} changed, which have {share} of the keys"
        )

    groups = reads.checks_by_case(reading, [rows[index] for index in sorted(looked_up)])
    groups |= writes.checks_by_case(reading, sorted(chosen))
    # The digest keeps the ids of two tables apart, even if their files have one name.
    table_name = f"{re.sub('[^A-Za-z0-9_.-]', '_', file.stem)}-{sha256(port.encode() + data).hexdigest()[:6]}"
    prefix = f"registry{FROM_A_PORT if port else '/golden/'}{table_name}"
    about = f"Recorded from the port {port}, so a difference is drift, and may be no fault." if port else ""
    fixture = Fixture(
        format=1,
        about=" ".join([f"Recorded from {file.name}.", *(f"Note: {note}." for note in notes)]),
        spec=spec.version(),
        port=port,
        setup=[{"do": "write", "files": {TABLE: literal(data)}}],
        cases=[_case(f"{prefix}/{name}", about, checks) for name, checks in groups.items()],
    )
    return fixture, notes


def _case(name: str, about: str, checks: Iterable[Check]) -> Case:
    case = Case(id=name, about=about, requirements=[], golden=True, steps=[])
    for check in checks:
        cited = [check.rule, *sorted(check.features)] if check.rule else []
        case.requirements = list(dict.fromkeys(case.requirements + cited))
        case.needs = sorted({*case.needs, *check.needs})
        case.steps.append(as_fixture(check.step))
    return case
